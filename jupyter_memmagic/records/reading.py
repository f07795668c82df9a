"""One look at the figures that a process can see of itself."""

from typing import Literal, NamedTuple

When = Literal["now", "lately", "earlier"]


class Level(NamedTuple):
    """A figure's size, and its source's own high-water mark where it keeps one.

    It was read `now`, `lately` (at some moment since the reading before), or `earlier`.
    """

    size: int
    mark: int | None = None
    when: When = "now"


Reading = dict[str, Level]
