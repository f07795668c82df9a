"""What the extension says unasked: an out-of-memory error, a near limit, the guard's stop."""

import time
from collections.abc import Callable
from typing import Any

from jupyter_memmagic.notebook import output
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.tracing.guard import Guard
from jupyter_memmagic.tracing.tracer import Tracer

# A shorter cell gets its warning when it ends.
_WARN_WHILE_RUNNING_AFTER_S = 1.0
_QUIET_FOR_S = 60.0


class Alarms:
    def __init__(self, shell: Any, tracer: Tracer) -> None:
        self.guard: Guard | None = None
        self._shell, self._tracer = shell, tracer
        self._began_at: float | None = None
        self._heard_at: dict[str, float] = {}
        self._standing: set[str] = set()
        self._waiting: list[Finding] = []
        self._shown: list[Finding] = []
        tracer.listen(self._on_warnings, self._on_beat)

    def set_guard(self, guard: Guard | None) -> None:
        earlier, self.guard = self.guard, guard
        if earlier:
            earlier.close()

    def before_statements(self) -> None:
        self._began_at = time.monotonic()
        if self.guard:
            self.guard.arm()

    def after_statements(self) -> None:
        self._began_at = None
        if self.guard:
            self.guard.disarm()

    def collect(
        self, error: BaseException | None, resolve: Callable[[], Trace]
    ) -> tuple[list[Finding], list[Finding]]:
        """A cell's findings: those still to show, and those shown while it ran."""
        findings = []
        if error is not None:
            # The patterns are slow to compile, which a kernel without errors is spared.
            from jupyter_memmagic.notebook.explaining import explain_error

            if told := explain_error(self._tracer, error, resolve):
                size, line = told.requested_bytes, told.line
                findings.append(
                    Finding("out-of-memory", told.summary, told.advice, size, line=line)
                )
        if self.guard and (stop := self.guard.take_finding()):
            findings.append(stop)
        waiting, shown, self._waiting, self._shown = self._waiting, self._shown, [], []
        return findings or waiting, shown

    def _on_warnings(self, items: list[dict[str, Any]]) -> None:
        """A warning comes again only after its cause has been away for a while."""
        now = time.monotonic()
        self._heard_at |= dict.fromkeys(self._standing, now)
        self._standing = {item["code"] for item in items}
        for item in items:
            if now - self._heard_at.get(item["code"], float("-inf")) > _QUIET_FOR_S:
                self._waiting.append(Finding(**item))
            self._heard_at[item["code"]] = now

    def _on_beat(self) -> None:
        """A cell that is about to be killed will never end, so it is warned while it runs."""
        began_at = self._began_at
        if (
            not self._waiting
            or not began_at
            or time.monotonic() - began_at < _WARN_WHILE_RUNNING_AFTER_S
        ):
            return
        if "Capturing" not in type(self._shell.display_pub).__name__:
            waiting, self._waiting = self._waiting, []
            self._shown += waiting
            for finding in waiting:
                output.show(finding)
