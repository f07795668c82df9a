"""What was concluded from the measurements."""

from dataclasses import dataclass

from jupyter_memmagic.records.base import Record


@dataclass(frozen=True, slots=True, repr=False)
class Finding(Record):
    """What happened with its evidence, and what to type. Code stands between backquotes."""

    code: str
    summary: str
    advice: str
    bytes: int | None = None
    holder: str | None = None
    line: int | None = None
