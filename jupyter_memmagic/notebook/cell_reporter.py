"""What happens once a cell's trace has closed: alarms, the report, and the journal's notes."""

from dataclasses import replace
from typing import TYPE_CHECKING

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.alarms import Alarms
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import movement
from jupyter_memmagic.safety import faults
from jupyter_memmagic.tracing.pipeline import ClosedTrace
from jupyter_memmagic.tracing.publish.findings import FindingList
from jupyter_memmagic.tracing.publish.variables import VariableList
from jupyter_memmagic.tracing.tracer import Tracer

if TYPE_CHECKING:
    from jupyter_memmagic.diagnosis.oom.reading import Message

_SLOW_S = 0.2
_MOVED_BYTES = 4 * MIB
_UNEXPLAINED = "This error is not explained"


class CellReporter:
    def __init__(self, tracer: Tracer, inventory: Inventory, alarms: Alarms) -> None:
        self.alarms, self._tracer, self._inventory = alarms, tracer, inventory
        self._variables = VariableList(tracer.link, inventory)
        self._findings = FindingList(tracer.link)

    def report(
        self,
        closed: ClosedTrace,
        options: output.Options | None,
        every_cell: bool,
        error: BaseException | None,
    ) -> None:
        """`options` are those of `%%memtrace`, and `every_cell` is `%memtrace on`."""
        measured, target, pipeline = closed.measured, closed.measured.target, self._tracer.pipeline
        # Only a cell that took time or memory can have brought on a warning worth waiting for.
        eventful = (
            measured.ended_at - measured.started_at > _SLOW_S
            or movement(measured.usages.get(figures.HOST)) > _MOVED_BYTES
        )
        failure = self._read(error)
        findings: list[Finding] = []
        if target.detailed or eventful or failure or self.alarms.has_news():
            trace = pipeline.build(closed)
            findings, shown = self._gather(trace, failure)
            pipeline.store(trace := replace(trace, findings=findings + shown))
            if options:
                output.deliver(trace, options, replace(trace, findings=findings))
            elif target.detailed and every_cell:
                output.show_brief(replace(trace, findings=findings))
            else:
                for finding in findings:
                    output.show(finding)
        else:
            pipeline.store_later(closed)
        self._inventory.note_bindings(target.execution_count)
        self._variables.after_cell({f: u.after_bytes or 0 for f, u in measured.usages.items()})
        self._findings.after_cell(target, findings, self._inventory.variables.identities)

    def _read(self, error: BaseException | None) -> "Message | None":
        with faults.isolated(_UNEXPLAINED):
            if error is not None:
                # The patterns are slow to compile, which a kernel without errors is spared.
                from jupyter_memmagic.failures.errors import read_error

                return read_error(error, self._tracer.sources)
        return None

    def _gather(
        self, trace: Trace, failure: "Message | None"
    ) -> tuple[list[Finding], list[Finding]]:
        """Return the findings still to show, and those that were shown while the cell ran."""
        causes, own = [], trace.findings
        with faults.isolated(_UNEXPLAINED):
            if failure:
                from jupyter_memmagic.failures.explaining import explain_failure

                causes.append(explain_failure(failure, trace, self._inventory))
                own = [finding for finding in own if finding.code != "traceback-frames"]
        stop, warnings, shown = self.alarms.collect()
        return [*((causes + stop) or warnings), *own], shown
