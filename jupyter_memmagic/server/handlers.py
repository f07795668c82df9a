"""The routes under `<base_url>memmagic/`. docs/sidebar.md describes their answers."""

import asyncio
import json
import re
import time
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

from jupyter_memmagic.failures.crashes import find_crashes
from jupyter_memmagic.live.feed import parse_cursor
from jupyter_memmagic.safety import faults
from jupyter_memmagic.server.monitor import KernelInfo, Monitor
from jupyter_memmagic.views import as_text_and_html

_KERNEL_ID = re.compile(r"\w+(-\w+){4}", re.ASCII)


class _Handler(APIHandler):
    auth_resource = "kernels"
    _track_activity = False  # An open sidebar must not keep an idle server from being culled.

    def initialize(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, web.HTTPError):
            faults.log(f"The server could not answer {self.request.path}.", error)
        super().log_exception(kind, error, traceback)

    async def kernels(self) -> list[KernelInfo]:
        manager: Any = self.kernel_manager
        # list_sessions() would ask a gateway about every kernel, and delete stale sessions.
        sessions = self.session_manager.cursor.execute("SELECT kernel_id, path FROM session")
        paths = dict(map(tuple, sessions.fetchall()))
        kernels = []
        for kernel_id in await ensure_async(manager.list_kernel_ids()):
            kernel = manager.get_kernel(kernel_id)
            process = getattr(getattr(kernel, "provisioner", None), "process", None)
            pid = getattr(process, "pid", None)
            kernels.append(KernelInfo(kernel_id, kernel.kernel_name, paths.get(kernel_id), pid))
        return kernels

    def answer(self, content: object) -> None:
        self.set_header("Cache-Control", "no-store")
        self.finish(json.dumps(content, separators=(",", ":")))


class KernelsHandler(_Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.answer(await self.monitor.overview(await self.kernels()))


class KernelHandler(_Handler):
    @web.authenticated
    @authorized
    async def get(self, kernel_id: str) -> None:
        if not _KERNEL_ID.fullmatch(kernel_id):
            raise web.HTTPError(400, "That is not a kernel id.")
        text = self.get_query_argument("cursor", None)
        try:
            cursor = None if text is None else parse_cursor(text)
        except ValueError as error:
            raise web.HTTPError(400, str(error)) from None
        kernels = await self.kernels()
        kernel = next((kernel for kernel in kernels if kernel.id == kernel_id), None)
        if kernel is None:
            raise web.HTTPError(404, "No such kernel is running.")
        overview = await self.monitor.overview(kernels)
        self.answer(await self.monitor.with_journal(overview, kernel, cursor))


class CrashHandler(_Handler):
    @web.authenticated
    @authorized
    async def get(self, kernel_id: str) -> None:
        if not _KERNEL_ID.fullmatch(kernel_id):
            raise web.HTTPError(400, "That is not a kernel id.")
        self.answer({"crash": await asyncio.to_thread(_latest_crash, kernel_id)})


def _latest_crash(kernel_id: str) -> dict[str, Any] | None:
    crashes, _ = find_crashes(lambda header: header["kernel_id"] == kernel_id)
    if not crashes:
        return None
    text, html = as_text_and_html(crashes[0])
    report = {"text/plain": text, "text/html": html}
    return {**crashes[0].to_dict(), "report": report, "age_s": time.time() - crashes[0].died_at}


def _load_jupyter_server_extension(server: Any) -> None:
    base = url_path_join(server.web_app.settings["base_url"], "memmagic")
    arguments = {"monitor": Monitor()}
    routes = [
        (f"{base}/kernels/?", KernelsHandler, arguments),
        (f"{base}/kernels/(.+)", KernelHandler, arguments),
        (f"{base}/crashes/(.+)", CrashHandler, arguments),
    ]
    server.web_app.add_handlers(".*$", routes)
