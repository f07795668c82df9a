"""The two pages of `%memfree NAME...`: what it is about to do, and what came back."""

from jupyter_memmagic.records.holder import Deletion, Pin, Release
from jupyter_memmagic.records.units import KIB, MIB, format_size
from jupyter_memmagic.views import wording
from jupyter_memmagic.views.page import Block, Prose, Row, Table, Text, shorten

_KEPT_SHOWN = 8
_NOTABLE_BYTES = 16 * MIB


def plan_page(plan: Deletion, dry_run: bool) -> list[Block]:
    acted_on = [pin for pin in plan.pins if pin.action != "keep"]
    kept = sorted((pin for pin in plan.pins if pin.action == "keep"), key=lambda pin: -pin.bytes)
    them = "them" if len(plan.names) > 1 else "it"
    names = ", ".join(f"`{name}`" for name in plan.names)
    at_least = "≥" * (plan.is_opaque or not plan.is_complete)
    size = f" ({at_least}{format_size(plan.bytes)})" * (plan.bytes >= KIB)
    title = f"{'Would delete' if dry_run else 'Deleting'} {names}{size}"
    blocks: list[Block] = [
        Prose(title + (f", and what else holds {them}:" if acted_on else "."), "strong")
    ]
    # However many they are, each that is lost is named.
    blocks += [Table([_row(pin) for pin in acted_on])] * bool(acted_on)
    if kept:
        blocks.append(Prose(f"{format_size(plan.kept_bytes)} stays in memory, held by:"))
        rows = [_kept_row(pin) for pin in kept[:_KEPT_SHOWN]]
        rows += [[Text(f"  and {len(kept) - _KEPT_SHOWN} more", "faint")]] * (len(kept) > len(rows))
        blocks += [Table(rows, right=(1,)), Prose(_advice(plan, kept, dry_run))]
    if not plan.is_complete:
        blocks.append(
            Prose(f"The search ran out of time, so something else may hold {them}.", "faint")
        )
    return blocks + [Prose("Nothing was deleted.", "faint")] * dry_run


def outcome_page(release: Release, plan: Deletion) -> list[Block]:
    ((on_host, on_gpu),) = release.steps.values()
    amounts = [(on_host or 0, "RAM"), (on_gpu or 0, "GPU memory")]
    returned = " and ".join(f"{format_size(n)} of {place}" for n, place in amounts if n >= MIB)
    nothing = "Deleted; the RAM returned is unknown" if on_host is None else "No RAM was returned"
    title = Text(f"Returned {returned}" if returned else nothing, "strong")
    blocks: list[Block] = [Table([[title, Text(wording.now(release.resident_bytes), "faint")]])]
    missing = plan.bytes - plan.kept_bytes - sum(size for size, _ in amounts)
    if on_host is not None and missing >= max(_NOTABLE_BYTES, plan.bytes / 4):
        cause = (
            "Perhaps it was never written to, and so took no RAM. Or something that the search "
            "cannot see still holds it. Or a library keeps it for later use, as Polars and "
            "TensorFlow do."
        )
        if release.survivors and not plan.kept_bytes:
            cause = f"Something that we cannot see still refers to `{release.survivors[0]}`."
        blocks.append(Prose(f"{format_size(missing)} did not come back. {cause}"))
    elif (
        -missing >= max(_NOTABLE_BYTES, plan.bytes / 4) and plan.is_complete and not plan.is_opaque
    ):
        blocks.append(Prose("That includes unused memory from earlier cells.", "faint"))
    return blocks


def _row(pin: Pin) -> Row:
    return [Text(f"  {pin.action}"), Text(pin.name), Text(pin.reason, "faint")]


def _kept_row(pin: Pin) -> Row:
    name = shorten(pin.way or pin.name, 48)
    return [Text(f"  {name}"), Text(format_size(pin.bytes)), Text(pin.reason, "faint")]


def _advice(plan: Deletion, kept: list[Pin], dry_run: bool) -> str:
    entries = [f"`{pin.way} = None`" for pin in kept[:3] if pin.can_be_cut]
    names = [pin.name for pin in kept if pin.name.isidentifier()][:_KEPT_SHOWN]
    whole = f"`%memfree {' '.join([*plan.names * dry_run, *names])}`"
    advice = "; ".join(entries) if len(entries) == len(kept) else whole if names else ""
    is_worth_it = bool(advice) and plan.kept_bytes >= _NOTABLE_BYTES
    left = "These are left as they are, since you may still need them."
    return left + f" Only if you do not, run {advice}." * is_worth_it
