"""`allocator-retained`: memory was freed, but its allocator has not given it back."""

import ast
from collections.abc import Iterator

from jupyter_memmagic.diagnosis.code.program import Program
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.units import MIB, format_size

_WORTH_TELLING_BYTES = 100 * MIB
_SHARE_OF_RESIDENT, _SHARE_OF_THE_ROOM = 0.25, 0.1


def find(case: Case) -> Iterator[Finding]:
    before, after = case.heap.levels_before, case.heap.levels_after
    if before.anonymous is None or after.anonymous is None:
        return
    arrow = (after.arrow_in_use or 0) - (before.arrow_in_use or 0)
    in_use = (after.malloc_in_use or 0) - (before.malloc_in_use or 0) + arrow
    held = sum(v.delta_bytes or 0 for v in case.trace.variables if v.device == CPU)
    # Resident memory that rose, or stayed, by more than what is in use.
    surplus = after.anonymous - before.anonymous - (max(in_use, held) if held else in_use)
    freed_by_arrow = max(0, -arrow)
    if (after.arrow_peak or 0) > (before.arrow_peak or 0):
        freed_by_arrow = (after.arrow_peak or 0) - (after.arrow_in_use or 0)
    free, allocator = max(
        (after.malloc_free or 0, "the system's allocator (malloc)"),
        (freed_by_arrow, "Arrow's memory pool"),
    )
    retained = min(surplus, (after.malloc_free or 0) + freed_by_arrow)
    least = max(_WORTH_TELLING_BYTES, _SHARE_OF_RESIDENT * (case.trace.host.after_bytes or 0))
    if free and retained >= least and _matters(case, retained, in_use):
        yield Finding(
            "allocator-retained",
            f"About {format_size(retained)} was freed but is still in RAM: {allocator} keeps it "
            "for reuse.",
            "This is not a leak. Run `%memfree` if other programs need the memory.",
            retained,
            fix="%memfree",
            saving_bytes=retained,
        )


def _matters(case: Case, retained: int, in_use: int) -> bool:
    """Whether room is short, or the user let memory go and will wonder why RAM did not fall."""
    limit = case.trace.limit
    if in_use < -retained / 2 or (limit and retained >= _SHARE_OF_THE_ROOM * limit.free_bytes):
        return True
    return any(isinstance(site.node, ast.Delete) for site in Program(case).all_run)
