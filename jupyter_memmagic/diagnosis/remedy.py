"""What to do about a cause."""

from typing import NamedTuple

from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.units import format_size


class Remedy(NamedTuple):
    """Advice, with the code that carries it out and the bytes that it saves, where known.

    `advice` must make sense without the `fix`, since some views show it alone.
    """

    advice: str
    fix: str | None = None
    saving: float | None = None
    # Whether the fix is the user's own code, changed.
    replaces: bool = False

    def finding(
        self, code: str, summary: str, size: float | None, holder: str | None, line: int | None
    ) -> Finding:
        saving = int(self.saving) if self.saving else None
        advice = self.advice
        if self.fix and self.replaces:
            advice += " Replace that part of your code with the suggested code, and run it again."
        if saving:
            advice += f" You save about {format_size(saving)}."
        size = None if size is None else int(size)
        return Finding(code, summary, advice, size, holder, line, self.fix, saving)
