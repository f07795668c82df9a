"""What happens once a cell's trace has closed: alarms, the report, and the journal's notes."""

from dataclasses import replace
from typing import Any

from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.alarms import Alarms
from jupyter_memmagic.notebook.options import Options
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import movement
from jupyter_memmagic.tracing.finding_list import FindingList
from jupyter_memmagic.tracing.history import Entry
from jupyter_memmagic.tracing.recording import Recording
from jupyter_memmagic.tracing.tracer import Tracer
from jupyter_memmagic.tracing.variable_list import VariableList

_SLOW_S = 0.2
_MOVED_BYTES = 4 * MIB


class CellReporter:
    def __init__(self, shell: Any, tracer: Tracer) -> None:
        self.every_cell = False
        self.alarms = Alarms(shell, tracer)
        self._shell, self._tracer = shell, tracer
        self._variables, self._findings = VariableList(tracer), FindingList(tracer)

    def report(
        self,
        recording: Recording,
        entry: Entry,
        options: Options | None,
        error: BaseException | None,
    ) -> None:
        history, subject, span = self._tracer.history, recording.subject, recording.span
        # Only a cell that took time or memory can have brought on a warning worth waiting for.
        eventful = (
            span.ended_at - span.started_at > _SLOW_S
            or movement(span.usage(figures.HOST)) > _MOVED_BYTES
        )
        has_findings = eventful and bool(history.resolve(entry).findings)
        findings, shown = self.alarms.collect(error, lambda: history.resolve(entry))
        if subject.detailed or has_findings or findings or shown:
            trace = history.resolve(entry)
            if findings and findings[0].code == "out-of-memory":
                findings += [f for f in trace.findings if f.code != "traceback-frames"]
            else:
                findings += trace.findings
            entry.content = replace(trace, findings=findings + shown)
            visible = replace(trace, findings=findings)
            if options:
                output.deliver(self._shell, entry.content, options, visible)
            elif subject.detailed and self.every_cell:
                output.show_brief(visible)
            else:
                for finding in findings:
                    output.show(finding)
        self._tracer.inventory.note_bindings(subject.execution_count)
        self._variables.after_cell({figure: gauge.last for figure, gauge in span.gauges.items()})
        self._findings.after_cell(subject, findings)
