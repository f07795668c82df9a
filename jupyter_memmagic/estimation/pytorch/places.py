"""Keeps `Timeline.place` at the module whose turn it is, in the forward and the backward pass."""

from bisect import bisect_right

import torch

from jupyter_memmagic.estimation.timeline import Timeline

# These nodes run no operator of the module that made them, so the turn stays where it was.
_PASSIVE = ("torch::autograd::AccumulateGrad", "CheckpointFunctionBackward")


class Places:
    """Tells which module is running. In the backward pass, autograd's node numbers say which."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._running: list[str] = []
        self._first_nodes, self._makers = [0], [""]
        self._node: int | None = None

    def enter(self, path: str) -> None:
        self._running.append(path)
        self._move(path)

    def leave(self) -> None:
        if not self._running:
            return  # A hook of the user's failed before ours was called.
        path = self._running.pop()
        if not self._running and self._node is not None:
            self._node = -1  # A recomputation has ended, so the turn goes back to its node.
        elif self._running and not path.rpartition(".")[2].isdigit():
            self._move(self._running[-1])
        else:
            # A numbered layer's turn lasts until the next one's, as the loop then drops its input.
            self._move(path if self._running else "")

    def follow_backward(self) -> None:
        if torch._C._current_graph_task_id() == -1:
            if self._node is not None:
                self._node = None
                self._move(self._running[-1] if self._running else "")
        elif not self._running and (node := torch._C._current_autograd_node()) is not None:
            number = node._sequence_nr()
            if number != self._node and node.name() not in _PASSIVE:
                self._timeline.place = self._makers[bisect_right(self._first_nodes, number) - 1]
            self._node = number

    def _move(self, path: str) -> None:
        self._timeline.place = path
        self._first_nodes.append(torch._C._autograd._get_sequence_nr())
        self._makers.append(path)
