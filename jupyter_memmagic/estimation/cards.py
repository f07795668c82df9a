"""NVIDIA's cards by name, and the cards in this machine."""

import difflib
import json
import re
import subprocess
import sys
from typing import NamedTuple

from jupyter_memmagic.estimation.request import EstimateError
from jupyter_memmagic.records.size_text import parse_size
from jupyter_memmagic.records.units import GIB, MIB, format_size


class Card(NamedTuple):
    name: str
    bytes: int


# By GiB of one GPU. A card under two sizes was sold in both.
_SOLD = {
    2: "GTX 750 Ti, GTX 950, GTX 960, GT 1030, GTX 1050, Quadro P400, Quadro P600, Quadro P620,"
    "MX150, MX250, MX350, MX450, T400",
    3: "GTX 780, GTX 780 Ti, GTX 1050, GTX 1060",
    4: "GTX 960, GTX 970, GTX 980, GTX 1050 Ti, GTX 1650, GTX 1650 SUPER, GTX 1650 Ti, RTX 2050,"
    "RTX 3050 Ti, RTX 3050 Laptop, Quadro P1000, Quadro K2200, Quadro M2000, T400, T600, T1000,"
    "Quadro T2000",
    5: "Quadro P2000, Quadro P2200, K20",
    6: "GTX 980 Ti, GTX 1060, GTX 1660, GTX 1660 SUPER, GTX 1660 Ti, RTX 2060, RTX 3050,"
    "RTX 3050 Laptop, RTX 3060 Laptop, RTX 4050, RTX 4050 Laptop, RTX A2000, Quadro RTX 3000",
    8: "GTX 1070, GTX 1070 Ti, GTX 1080, RTX 2060 SUPER, RTX 2070, RTX 2070 SUPER, RTX 2080,"
    "RTX 2080 SUPER, RTX 3050, RTX 3060, RTX 3060 Ti, RTX 3070, RTX 3070 Ti, RTX 3070 Laptop,"
    "RTX 3070 Ti Laptop, RTX 3080 Laptop, RTX 4060, RTX 4060 Ti, RTX 4060 Laptop, RTX 4070 Laptop,"
    "RTX 5050, RTX 5060, RTX 5060 Ti, RTX 5060 Laptop, RTX 5070 Laptop, Quadro M4000,"
    "Quadro P4000, Quadro RTX 4000, T1000, P4, M60",
    10: "RTX 3080",
    11: "GTX 1080 Ti, RTX 2080 Ti",
    12: "TITAN X, TITAN Xp, TITAN V, RTX 2060, RTX 3060, RTX 3080, RTX 3080 Ti, RTX 4070,"
    "RTX 4070 SUPER, RTX 4070 Ti, RTX 4080 Laptop, RTX 5070, RTX 5070 Ti Laptop, RTX A2000, P100",
    16: "RTX 3080 Laptop, RTX 3080 Ti Laptop, RTX 4060 Ti, RTX 4070 Ti SUPER, RTX 4080,"
    "RTX 4080 SUPER, RTX 4090 Laptop, RTX 5060 Ti, RTX 5070 Ti, RTX 5080, RTX 5080 Laptop,"
    "Quadro P5000, Quadro RTX 5000, RTX A4000, RTX 2000 Ada, P100, V100",
    20: "RTX A4500, RTX 4000 Ada",
    24: "TITAN RTX, RTX 3090, RTX 3090 Ti, RTX 4090, RTX 5090 Laptop, Quadro P6000,"
    "Quadro RTX 6000, RTX A5000, RTX A5500, RTX 4500 Ada, P40, A30",
    32: "RTX 5090, RTX 5000 Ada, V100, V100S, Quadro GV100",
    40: "A100",
    48: "Quadro RTX 8000, RTX A6000, RTX 6000 Ada",
    80: "A100, A800, H100, H800",
    94: "H100 NVL",
    96: "RTX PRO 6000",
    141: "H200",
    180: "B200",
    # These lose a sixteenth of their 12, 16, 24 or 48 GiB to error correction.
    11.25: "K40, K80",
    15: "T4, A2",
    22.5: "A10, A10G, L4",
    45: "A40, L40, L40S",
}
_WITH_ERROR_CORRECTION = (11.25, 15, 22.5, 45)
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
        return list(dict.fromkeys(Card(name, size) for name, size in json.loads(listed)))
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def _named(text: str) -> Card:
    stated = _SIZE_IN_NAME.search(text.lower())
    key = _key(_SIZE_IN_NAME.sub(" ", text.lower()))
    sold = [(name.strip(), gib) for gib, names in _SOLD.items() for name in names.split(",")]
    matches = [(name, gib) for name, gib in sold if _key(name) == key]
    if stated and key:
        gib = float(stated[1])
        if len(matches) == 1 and matches[0][1] in _WITH_ERROR_CORRECTION:
            gib = min(gib, matches[0][1])
        return Card(matches[0][0] if matches else text.strip(), int(gib * GIB))
    if not matches:
        names = {_key(name): name for name, _ in sold}
        near = " or ".join(names[k] for k in difflib.get_close_matches(key, names, 2, 0.7))
        hint = f"Did you mean {near}? Otherwise give" if near else "Give"
        raise EstimateError(f'{text!r} is not a card that I know. {hint} its size, as in "8GB".')
    name = matches[0][0]
    if len(matches) > 1:
        sizes = " or ".join(f"{gib} GB" for _, gib in matches)
        raise EstimateError(
            f'The {name} is sold with {sizes}. Say which, as in "{name} {matches[-1][1]}GB".'
        )
    return Card(name, int(matches[0][1] * GIB))


def _key(name: str) -> str:
    if "titan" in name.lower() and "rtx" in name.lower():
        return "titanrtx"
    return re.sub(r"[^a-z\d]", "", _FILLER.sub("", name.lower().replace("mobile", "laptop")))
