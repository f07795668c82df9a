"""NVIDIA's cards by name, and the cards in this machine."""

import difflib
import json
import re
import subprocess
import sys
from typing import NamedTuple

from jupyter_memmagic.estimation.card_table import PRODUCTS, Product
from jupyter_memmagic.estimation.request import EstimateError
from jupyter_memmagic.records.size_text import parse_size
from jupyter_memmagic.records.units import GIB, MIB, format_size


class Card(NamedTuple):
    name: str
    bytes: int
    # See `Product`. None if only the size is known.
    generation: int | None = None


_SIZE_IN_NAME = re.compile(r"(?<![a-z\d.])(\d{1,3}(?:\.\d)?) ?(?:gi?b|g)\b")
_FILLER = re.compile(r"nvidia|geforce|tesla|quadro|generation|gpu|pcie|sxm\d?|hbm\de?|[gr]tx")
_LIST_CARDS = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]);"
    "from jupyter_memmagic.probes.nvml import Nvml; nvml = Nvml(); nvml.refresh();"
    "print(json.dumps([(d.name, d.total) for d in nvml.devices if d.total]))"
)


def find_card(gpu: object) -> Card:
    """`gpu` is a card's name, a size such as `8GB`, or a number of bytes."""
    if isinstance(gpu, int | float) and not isinstance(gpu, bool) and 64 * MIB <= gpu < 2**60:
        return Card(format_size(gpu), int(gpu))
    if not isinstance(gpu, str):
        raise EstimateError('Name the GPU as in "RTX 3090", or give its size as in "8GB".')
    if gpu.strip().lower().endswith("ti"):
        return _named(gpu[:80])  # A 1080ti is no 1080 tebibytes.
    try:
        size = parse_size(gpu)
    except ValueError:
        return _named(gpu[:80])
    return Card(format_size(size), size)


def cards_present() -> list[Card]:
    """Asked in another process, because NVML in a kernel may break CUDA in its forks."""
    command = [sys.executable, "-I", "-c", _LIST_CARDS, json.dumps(list(map(str, sys.path)))]
    try:
        listed = subprocess.run(command, capture_output=True, timeout=10, check=True).stdout
        present = dict.fromkeys((name, size) for name, size in json.loads(listed))
    except (OSError, ValueError, subprocess.SubprocessError):
        return []
    return [Card(name, size, _generation(_products(name))) for name, size in present]


def _named(text: str) -> Card:
    stated, matches = _SIZE_IN_NAME.search(text.lower()), _products(text)
    if stated and _key(text):
        gib = float(stated[1])
        # A T4 is sold as 16 GB, and shows 15.
        gib = max((m.gib for m in matches if 0.93 * gib <= m.gib <= gib), default=gib)
        name = matches[0].name if matches else text.strip()
        return Card(name, int(gib * GIB), _generation(matches))
    if not matches:
        names = {_key(product.name): product.name for product in PRODUCTS}
        near = " or ".join(names[k] for k in difflib.get_close_matches(_key(text), names, 2, 0.7))
        hint = f"Did you mean {near}? Otherwise give" if near else "Give"
        raise EstimateError(f'{text!r} is not a card that I know. {hint} its size, as in "8GB".')
    name, gib, generation = matches[-1]
    if len(matches) > 1:
        sizes = " or ".join(f"{match.gib} GB" for match in matches)
        raise EstimateError(f'The {name} is sold with {sizes}. Say which, as in "{name} {gib}GB".')
    return Card(name, int(gib * GIB), generation)


def _products(name: str) -> list[Product]:
    key = _key(name)
    return [product for product in PRODUCTS if _key(product.name) == key]


def _generation(products: list[Product]) -> int | None:
    return products[0].generation if products else None


def _key(name: str) -> str:
    name = _SIZE_IN_NAME.sub(" ", name.lower()).replace("mobile", "laptop")
    if "titan" in name and "rtx" in name:
        return "titanrtx"
    return re.sub(r"[^a-z\d]", "", _FILLER.sub("", name))
