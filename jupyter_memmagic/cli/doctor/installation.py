"""What is installed, and whether Jupyter has picked the extensions up."""

import contextlib
import http.client
import json
import os
import platform
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
from jupyter_core import paths

from jupyter_memmagic.journal.folder import journal_directory
from jupyter_memmagic.probes.limits import is_wsl

_LAB_NAME = "jupyter-memmagic"
_PACKAGES = {
    "Jupyter": "ipython ipykernel ipywidgets anywidget jupyterlab notebook jupyter_server",
    "Probes": "psutil nvidia-ml-py",
    "Frameworks": "torch torch-directml tensorflow keras tf-keras jax cupy distributed",
}
_GONE_OR_DAMAGED = (OSError, ValueError, KeyError, TypeError, http.client.HTTPException)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

Row = tuple[str, str]


def versions() -> Iterator[Row]:
    yield "jupyter_memmagic", _version("jupyter_memmagic") or "not installed"
    yield "Python", f"{platform.python_version()} ({platform.python_implementation()})"
    yield "System", platform.platform() + ", under WSL" * is_wsl()
    for title, names in _PACKAGES.items():
        found = [f"{name} {version}" for name in names.split() if (version := _version(name))]
        yield title, ", ".join(found) or "none"


def extensions() -> Iterator[Row]:
    yield "Lab extension", _lab_extension()
    yield "Server extension", _server_extension()
    yield from (("Running server", state) for state in _running_servers())
    yield "Journals", _journals()


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _lab_extension() -> str:
    places = (Path(folder, _LAB_NAME) for folder in paths.jupyter_path("labextensions"))
    place = next((place for place in places if (place / "package.json").exists()), None)
    if place is None:
        return "not found; install jupyter_memmagic in the environment that runs JupyterLab"
    if _setting("labconfig", "page_config", "disabledExtensions", _LAB_NAME):
        return f"disabled; run `jupyter labextension enable {_LAB_NAME}`"
    unused = "" if _version("jupyterlab") else ", but JupyterLab is not in this environment"
    return f"enabled, version {_load(place / 'package.json').get('version')}{unused}"


def _server_extension() -> str:
    if not _version("jupyter_server"):
        return "not active: Jupyter Server is not in this environment"
    keys = "ServerApp", "jpserver_extensions", "jupyter_memmagic"
    if _setting("", "jupyter_server_config", *keys):
        return "enabled"
    return "not enabled; run `jupyter server extension enable jupyter_memmagic`"


def _setting(section: str, name: str, *keys: str) -> object:
    """Return a value from Jupyter's JSON configuration, or None.

    As in Jupyter, the first folder that has it wins, and a file wins over its `.d` folder.
    """
    for folder in paths.jupyter_config_path():
        base = Path(folder, section)
        for path in (base / f"{name}.json", *sorted(base.glob(f"{name}.d/*.json"), reverse=True)):
            value: Any = _load(path)
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return value
    return None


def _running_servers() -> Iterator[str]:
    """Yield for each running server whether it has loaded the extension.

    One that was started before the install has not.
    """
    for path in sorted(Path(paths.jupyter_runtime_dir()).glob("jpserver-*.json")):
        server = _load(path)
        with contextlib.suppress(*_GONE_OR_DAMAGED):
            url = urlsplit(server["url"])
            if not psutil.pid_exists(server["pid"]):
                continue
            if url.scheme == "http" and url.hostname in _LOOPBACK:
                yield f"port {url.port}: {_ask(url.hostname, url.port, url.path, server['token'])}"
            else:
                yield "not checked, because it does not use plain HTTP on localhost"


def _ask(host: str, port: int | None, base: str, token: str) -> str:
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
        route = f"{base.rstrip('/')}/memmagic/kernels?no_track_activity=1"
        connection.request("GET", route, headers={"Authorization": f"token {token}"})
        status = connection.getresponse().status
    return {
        200: "active",
        403: "active, behind a password",
        404: "not active; restart the server",
    }.get(status, f"it answered with HTTP status {status}")


def _journals() -> str:
    folder = journal_directory()
    existing = next((step for step in (folder, *folder.parents) if os.path.exists(step)), folder)
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        remedy = "set JUPYTER_MEMMAGIC_DIR to another folder"
        return f"{folder} cannot be written ({error.strerror}); {remedy}"
    return str(folder)


def _load(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
