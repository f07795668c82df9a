"""`transient-peak`: one line needs far more than the cell keeps, and the limit is near enough."""

from collections.abc import Iterator

from jupyter_memmagic.diagnosis.code.program import Program
from jupyter_memmagic.diagnosis.in_place import in_place
from jupyter_memmagic.diagnosis.remedy import Remedy
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.trace import Line
from jupyter_memmagic.records.units import MIB, format_size
from jupyter_memmagic.records.usage import Usage

_WORTH_TELLING_BYTES = 64 * MIB


def find(case: Case) -> Iterator[Finding]:
    trace = case.trace
    if trace.status != "ok":
        return
    if trace.limit and trace.host.after_bytes is not None:
        others = trace.limit.used_bytes - trace.host.after_bytes
        usages = [(line, line.host) for line in trace.lines]
        yield from _judge(usages, trace.host.delta_bytes, trace.limit.bytes, others, "RAM")
    for gpu in trace.gpus:
        usages = [(ln, ln.gpu) for ln in trace.lines if ln.gpu and ln.gpu_index == gpu.index]
        kept = sum(allocator.in_use.delta_bytes or 0 for allocator in gpu.allocators)
        if gpu.total_bytes and any((u.peak_bytes or 0) > 0.85 * gpu.total_bytes for _, u in usages):
            for finding in _judge(usages, kept, gpu.total_bytes, 0, f"GPU {gpu.index}"):
                yield from _if_avoidable(finding, case, kept)


def _if_avoidable(finding: Finding, case: Case, kept: int) -> Iterator[Finding]:
    """Keep a GPU's finding only if code in place avoids the peak. Filling a GPU is normal."""
    site = Program(case).statement(finding.line)
    if site and (fix := in_place(site.node, case, kept)):
        remedy = Remedy(
            "Change the array in place, so that no full-size copy is made.", fix, replaces=True
        )
        yield remedy.finding(finding.code, finding.summary, finding.bytes, None, finding.line)


def _judge(
    usages: list[tuple[Line, Usage]], kept: int | None, limit: int, others: int, place: str
) -> Iterator[Finding]:
    def passing(usage: Usage) -> int:
        return (usage.rise_bytes or 0) - max(0, usage.delta_bytes or 0)

    exact = [(line, usage) for line, usage in usages if not line.depth]
    if not exact:
        return
    line, usage = max(exact, key=lambda pair: passing(pair[1]))
    size, peak = passing(usage), (usage.peak_bytes or 0) + others
    matters = size >= limit / 4 or (peak >= 0.8 * limit and size >= limit / 20)
    if matters and size >= max(_WORTH_TELLING_BYTES, kept or 0):
        yield Finding(
            "transient-peak",
            f"Line {line.line} briefly needs {format_size(size)} more than it keeps. That fills "
            f"{place} to {peak / limit:.0%} of {format_size(limit)}.",
            "Work through the data in chunks or smaller batches, or in place (`x -= mean`, not "
            "`x = x - mean`), so that no full-size copy is made.",
            size,
            line=line.line,
        )
