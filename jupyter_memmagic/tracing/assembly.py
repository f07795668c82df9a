"""Joins what the kernel measured with what the recorder sampled into a `Trace`."""

import sys
from dataclasses import replace
from typing import NamedTuple

from jupyter_memmagic.probes.frameworks.base import FrameworkDevice
from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.cluster import ClusterOutcome
from jupyter_memmagic.records.trace import Limit, Status, Trace
from jupyter_memmagic.tracing.evidence import Evidence
from jupyter_memmagic.tracing.examination import Examination
from jupyter_memmagic.tracing.gpus import GpuTable
from jupyter_memmagic.tracing.lines import build_lines
from jupyter_memmagic.tracing.recording import MAX_STAGES, Recording
from jupyter_memmagic.tracing.sources import Sources
from jupyter_memmagic.tracing.surrounding_code import in_functions_loop


class Ending(NamedTuple):
    status: Status
    devices: dict[str, FrameworkDevice]
    faults: list[str]
    examination: Examination | None
    cluster: ClusterOutcome | None = None


class Surroundings(NamedTuple):
    limit: Limit | None
    shm_total: int | None
    recorder_fault: str | None


def assemble(
    recording: Recording,
    ending: Ending,
    summary: Message | None,
    surroundings: Surroundings,
    sources: Sources,
) -> Case:
    evidence = Evidence(recording, summary)
    table = GpuTable(evidence, summary["gpus"] if summary else [], ending.devices)
    if summary is None:
        recorder_fault: str | None = surroundings.recorder_fault or "the recorder stopped"
    else:
        recorder_fault = None if summary["before"] is not None else "the recorder was restarted"
    usages = {
        figure: evidence.usage(figure)
        for figure in (figures.HOST, figures.COMMITTED, figures.SWAP, figures.CHILDREN, figures.SHM)
    }
    unknown = {
        figure: _reason(figure, recorder_fault)
        for figure, usage in usages.items()
        if usage.delta_bytes is None
    }
    if surroundings.limit is None:
        unknown["limit"] = _reason(figures.HOST, None)
    cluster = ending.cluster or ClusterOutcome([])
    if cluster.why_unknown:
        unknown["workers"] = cluster.why_unknown
    notices = [*ending.faults, *(summary["faults"] if summary else ())]
    if figures.HOST in unknown:
        # Child processes are read from the same place, so one notice covers both.
        notices = [n for n in notices if not n.startswith("Figures for child")]
        notices.append(f"Figures for RAM are missing: {unknown[figures.HOST]}.")
    if recorder_fault:
        notices.append(
            f"Figures for child processes, /dev/shm and whole GPUs are missing: {recorder_fault}."
        )
    if summary and not summary["children_exact"] and usages[figures.CHILDREN].peak_bytes:
        notices.append("Child processes are approximate: this system hides which pages they share.")
    if recording.marks_dropped:
        notices.append(f"Only the first {MAX_STAGES} marks of a trace are kept.")
    subject, span = recording.subject, recording.span
    trace = Trace(
        execution_count=subject.execution_count,
        cell_id=subject.cell_id,
        label=subject.label,
        status=ending.status,
        elapsed_s=span.ended_at - span.started_at,
        host=usages[figures.HOST],
        committed=usages[figures.COMMITTED],
        swap=usages[figures.SWAP],
        children=usages[figures.CHILDREN],
        shm=usages[figures.SHM],
        shm_total_bytes=surroundings.shm_total,
        limit=surroundings.limit,
        gpus=table.gpus,
        workers=cluster.workers,
        lines=build_lines(recording, evidence, table, sources),
        stages=recording.stages,
        timeline={
            name: curve
            for figure in evidence.figures()
            if (name := table.timeline_name(figure)) and (curve := evidence.curve(figure))
        },
        unknown=unknown | table.unknown,
        notices=notices,
        source=subject.source,
    )
    case = Case(trace, subject.source)
    if ending.examination is None:
        return case
    places = {p for s in recording.statements for shares in s.shares.values() for p in shares}
    looping = frozenset(
        sources.locate(p.filename, p.line)[1] for p in places if in_functions_loop(p)
    )
    case = replace(
        case, looping_lines=looping, copied_by_workers=summary["copied"] if summary else 0
    )
    return ending.examination.conclude(case, recording, table.timeline_name)


def _reason(figure: str, recorder_fault: str | None) -> str:
    if recorder_fault and figure in (figures.CHILDREN, figures.SHM):
        return recorder_fault
    if sys.platform == "linux" and figure in (figures.HOST, figures.CHILDREN):
        return "/proc cannot be read"
    return "this system does not report it"
