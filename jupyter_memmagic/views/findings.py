"""Findings as notes."""

from collections.abc import Iterable

from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.views.page import Block, Note


def finding_notes(findings: Iterable[Finding]) -> list[Block]:
    """Return one note for each cause: findings with the same advice and fix are joined."""
    by_cause: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in findings:
        by_cause.setdefault((finding.advice, finding.fix), []).append(finding)
    return [
        Note(
            ", ".join(dict.fromkeys(finding.code for finding in group)),
            " ".join(dict.fromkeys(finding.summary for finding in group)),
            advice,
            fix,
        )
        for (advice, fix), group in by_cause.items()
    ]
