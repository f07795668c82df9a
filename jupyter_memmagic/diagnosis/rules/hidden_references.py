"""`output-cache` and `traceback-frames`: only IPython or a dead exception holds it."""

from collections.abc import Iterator

from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.census import Part
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.units import MIB, format_size

_WORTH_TELLING_BYTES, _ALWAYS_BYTES = 20 * MIB, 100 * MIB
_SHARE_OF_RESIDENT = 0.1


def _is_worth_telling(case: Case, parts: list[Part]) -> bool:
    on_gpu = any(part.sizes.keys() - {CPU} for part in parts)
    share = 0 if on_gpu else _SHARE_OF_RESIDENT * (case.trace.host.after_bytes or 0)
    return sum(part.bytes for part in parts) >= max(_WORTH_TELLING_BYTES, min(share, _ALWAYS_BYTES))


def find(case: Case) -> Iterator[Finding]:
    # A few rows of a frame share its columns, and get those that an unfinished count left out.
    variables = (root for root in case.heap.after.roots.values() if root.role == "variable")
    unfinished = (part.outline for root in variables for part in root.descendants() if part.partial)
    if any(outline and outline.form == "frame" for outline in unfinished):
        return
    outputs = [root for root in case.heap.after.roots.values() if root.role == "output"]
    total = sum(output.bytes for output in outputs)
    if _is_worth_telling(case, outputs):
        name = max(outputs, key=lambda output: output.bytes).name
        yield Finding(
            "output-cache",
            f"IPython's output cache keeps {format_size(total)} that no variable needs, mostly in "
            f"`{name}`. It stores the value that the last line of each cell shows.",
            "Run `%memfree`. To look at a large value without storing it, use `display(value)`.",
            total,
            name,
            fix="%memfree",
            saving_bytes=total,
        )
    for root in case.heap.after.roots.values():
        if root.role == "traceback" and _is_worth_telling(case, [root]):
            yield Finding(
                "traceback-frames",
                f"The last error still keeps {format_size(root.bytes)}: the variables of the "
                "functions that were running, saved for `%debug`.",
                "Run `%memfree` before you try again.",
                root.bytes,
                root.name,
                fix="%memfree",
                saving_bytes=root.bytes,
            )
