"""Builds the timeline of many repeated layers from a trace of the first four.

The second layer stands for all that were left out. Each run of its events is repeated, and a block
that it takes over from a neighbour becomes the matching block of the neighbouring copy.
"""

from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

from jupyter_memmagic.estimation.timeline import Timeline

UNITS_KEPT = 4


class Fold(NamedTuple):
    """From layer `first` of the list at `path`, each `period` layers are a unit."""

    path: str
    first: int
    period: int
    units_dropped: int


def unfolded(timeline: Timeline, fold: Fold) -> Timeline | None:
    """Return the timeline at full depth, or None if the layers did not behave alike."""
    prefix, last = f"{fold.path}.", fold.units_dropped

    @cache
    def unit_of(place: str) -> int | None:
        if not place.startswith(prefix):
            return None
        index = int(place[len(prefix) :].partition(".")[0])
        return (index - fold.first) // fold.period if index >= fold.first else None

    @cache
    def renumbered(name: str, units: int) -> str:
        if not units or not name.startswith(prefix):
            return name
        rest = name[len(prefix) :]
        after = rest.lstrip("0123456789")
        return f"{prefix}{int(rest[: len(rest) - len(after)]) + units * fold.period}{after}"

    sizes, owners = timeline.sizes, list(map(unit_of, timeline.places))
    freers = {block: unit_of(place) for block, place in timeline.freed_in.items()}
    twins = _counterparts(sizes, owners, freers)
    if twins is None:
        return None

    def turn(event: int) -> int | None:
        """The unit in whose turn it happens. What is freed in bulk goes with its owner."""
        if event >= 0:
            return owners[event]
        owner, freer = owners[~event], freers.get(~event)
        return owner if owner is not None and (freer is None or abs(freer - owner) > 1) else freer

    result = replace(timeline, events=[], sizes=[], kinds=[], layers=[], places=[], freed_in={})
    # The new number of each block in each copy. A block outside the second unit is in copy 0.
    numbers: list[dict[int, int]] = [{} for _ in range(last + 1)]

    def play(events: list[int], unit: int | None, copy: int) -> None:
        shift, own = copy if unit == 1 else last if unit else 0, numbers[copy]
        for event in events:
            if event >= 0:
                result.place = renumbered(timeline.places[event], shift)
                layer = renumbered(timeline.layers[event], shift)
                own[event] = result.allocate(sizes[event], timeline.kinds[event], layer)
                continue
            block, owner = ~event, owners[~event]
            result.place = timeline.freed_in[block]
            if owner == 1:
                result.free(numbers[copy if unit == 1 else last if unit == 2 else 0][block])
            elif unit != 1 or copy == (last if owner == 2 else 0):
                result.free(numbers[0][block])
            elif owner is not None:
                result.free(numbers[copy + (1 if owner == 2 else -1)][twins[block]])

    runs = [(unit, list(run)) for unit, run in groupby(timeline.events, turn)]
    units = [None, *(unit for unit, _ in runs), None]
    try:
        for before, (unit, events), after in zip(units, runs, units[2:], strict=False):
            # A turn that was cut in two would have its first half repeated before its second.
            if unit == 1 and 2 not in (before, after) and max(events) >= 0:
                return None
            copies = range(last + 1 if unit == 1 else 1)
            for copy in reversed(copies) if before == 2 else copies:
                play(events, unit, copy)
    except KeyError:
        return None
    return result


def _counterparts(
    sizes: list[int], owners: list[int | None], freers: dict[int, int | None]
) -> dict[int, int] | None:
    """Map each block that the second unit takes over to the matching one that it hands on."""
    own: dict[int | None, list[int]] = {1: [], 2: []}
    passed: dict[tuple[int | None, int | None], list[int]] = {}
    for block, owner in enumerate(owners):
        if owner in own:
            own[owner].append(sizes[block])
        passed.setdefault((owner, freers.get(block)), []).append(block)
    if own[1] != own[2] or (3, 1) in passed:
        return None
    twins: dict[int, int] = {}
    for inward, outward in (((0, 1), (1, 2)), ((2, 1), (1, 0))):
        taken, given = passed.get(inward, []), passed.get(outward, [])
        if [sizes[block] for block in taken] != [sizes[block] for block in given]:
            return None
        twins.update(zip(taken, given, strict=True))
    return twins
