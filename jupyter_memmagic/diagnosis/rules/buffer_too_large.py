"""`buffer-too-large`: a bounded buffer is filling, and would not fit when full."""

from collections.abc import Iterator

from jupyter_memmagic.diagnosis.code import edits
from jupyter_memmagic.diagnosis.code.program import Program
from jupyter_memmagic.diagnosis.code.sites import called_name, keyword
from jupyter_memmagic.diagnosis.code.stores import last_name
from jupyter_memmagic.diagnosis.growth import room
from jupyter_memmagic.diagnosis.lines import heaviest_line
from jupyter_memmagic.diagnosis.piles import Pile, piles
from jupyter_memmagic.diagnosis.remedy import Remedy
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.units import GIB, MIB, format_size

_GAINED_BYTES = 16 * MIB
# So much is worth knowing beforehand, however large the machine.
_LARGE_BYTES = 4 * GIB


def find(case: Case) -> Iterator[Finding]:
    for pile in piles(case):
        part = pile.part
        if not (part.most and part.length and pile.items and pile.gain >= _GAINED_BYTES):
            continue
        on_gpu = part.sizes.get(CPU, 0) < part.bytes / 2 and case.trace.gpus
        free = room(case, _busiest_gpu(case) if on_gpu else figures.HOST)
        each = part.bytes / part.length
        to_come = each * (part.most - part.length)
        if free is None or to_come < min(free / 2, _LARGE_BYTES):
            continue
        summary = (
            f"{pile.title} has {part.length:,} of its {part.most:,} items, at {format_size(each)} "
            f"each. When it is full, it will take {format_size(each * part.most)}, and "
            f"{format_size(free)} is free now."
        )
        fitting = _round_down((part.bytes + min(free / 2, _LARGE_BYTES) / 2) / each)
        remedy = _remedy(case, pile, fitting, each * (part.most - fitting))
        line = heaviest_line(case.trace)
        yield remedy.finding("buffer-too-large", summary, each * part.most, part.name, line)
        return


def _busiest_gpu(case: Case) -> str:
    """Return the figure of the tensors that grew most."""
    gains = {
        figures.gpu_figure(str(position), one.name): one.in_use.delta_bytes or 0
        for position, gpu in enumerate(case.trace.gpus)
        for one in gpu.allocators
    }
    return max(gains, key=gains.__getitem__, default="gpu|0|torch")


def _remedy(case: Case, pile: Pile, fitting: int, saving: float) -> Remedy:
    sample = pile.census.samples.get(pile.part.name)
    advice = f"Give it a smaller limit, such as {fitting:,}. It then drops old items sooner."
    if sample and sample.items and sample.items.item_bytes >= 4:
        narrower = " float32 would take half." * (sample.items.item_bytes > 4)
        advice += (
            f" Or use a smaller type: its arrays are {sample.items.dtype}.{narrower} Images need "
            "only uint8, if you scale them as you take them out."
        )
    name = last_name(pile.part.name)
    for site in Program(case).mentioning(name):
        for call in site.calls:
            is_it = called_name(call) == "deque" and name in map(last_name, site.targets)
            if is_it and (limit := keyword(call, "maxlen")):
                return Remedy(advice, edits.replaced(site.node, limit, str(fitting)), saving, True)
    return Remedy(advice)


def _round_down(count: float) -> int:
    scale = 10 ** (len(str(int(count))) - 1)
    return max(1, int(count // scale * scale))
