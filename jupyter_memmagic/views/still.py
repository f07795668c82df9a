"""The summary that a saved notebook shows in place of the live view."""

import time

from jupyter_memmagic.journal.limits import restore_limit
from jupyter_memmagic.journal.rows import HolderItem
from jupyter_memmagic.live.updates import JournalUpdate, Update
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.units import MIB, format_share
from jupyter_memmagic.views import html, text, wording
from jupyter_memmagic.views.page import Block, Prose, Table, Text, shorten

_VARIABLES_SHOWN = 3
_MATERIAL_BYTES = 16 * MIB


def still_summary(snapshot: Update, in_cell: bool) -> tuple[str, str]:
    """Return the summary as text and HTML. With `in_cell`, it says how to get the live view."""
    page = _page(snapshot, in_cell)
    return text.render(page), html.render(page)


def still_line(snapshot: Update) -> str:
    """The RAM alone, in a few words."""
    journal = snapshot.get("journal")
    resident = (
        journal["latest"]["bytes"].get(figures.HOST) if journal and journal["latest"] else None
    )
    return f"RAM {wording.size(resident)} at {_when(snapshot)}" if resident else "no figures yet"


def is_outdated(earlier: Update, now: Update) -> bool:
    """Return whether the two would give stills that differ by more than noise."""
    before, after = _sizes(earlier), _sizes(now)
    return any(abs(after.get(n, 0) - before.get(n, 0)) >= _MATERIAL_BYTES for n in before | after)


def _sizes(snapshot: Update) -> dict[str, int]:
    journal = snapshot["journal"]
    if not journal or not journal["latest"]:
        return {}
    own = journal["latest"]["bytes"].items()
    sizes = {f: size for f, size in own if f == figures.HOST or f.endswith(f"|{figures.PROCESS}")}
    return sizes | {
        f"{one['name']} on {one['device']}": one["bytes"] for one in _variables(journal)
    }


def _variables(journal: JournalUpdate) -> list[HolderItem]:
    row = journal["state"].get("variables")
    return row["items"][:_VARIABLES_SHOWN] if row else []


def _when(snapshot: Update) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(snapshot["now"]))


def _page(snapshot: Update, in_cell: bool) -> list[Block]:
    journal = snapshot["journal"]
    if not journal or not journal["latest"]:
        return [Prose(snapshot["journal_fault"] or "No figures yet.", "faint")]
    sizes, state = journal["latest"]["bytes"], journal["state"]
    limit = restore_limit(state.get("limit"), sizes)
    ram = wording.against_limit(sizes.get(figures.HOST), limit).removeprefix("now ")
    rows = [[Text(wording.local_name("RAM", limit), "strong"), Text(ram or "unknown")]]
    for gpu in state["gpus"]["devices"] if "gpus" in state else ():
        used = sizes.get(figures.gpu_figure(gpu["uuid"], figures.DEVICE))
        total = gpu["total_bytes"]
        share = "unknown" if used is None or total is None else format_share(used, total)
        what = gpu["name"] + ", shares RAM with the host" * bool(gpu.get("shared_with_host"))
        rows.append([Text(f"GPU {gpu['index']}", "strong"), Text(f"{share} (whole {what})")])
    rows += [
        [Text(f"  {shorten(one['name'], 24)}"), Text(_held(one["bytes"], one["device"]), "faint")]
        for one in _variables(journal)
    ]
    hint = "Run this cell for the live view." if in_cell else "This copy does not update."
    return [Table(rows), Prose(f"As of {_when(snapshot)}. {hint}", "faint")]


def _held(size: int, device: str) -> str:
    return wording.size(size) + ("" if device == CPU else f" on {device}")
