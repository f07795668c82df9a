"""Follows the tensors of a real, eager TensorFlow step by the lives of their Python objects."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from tensorflow.python.framework import op_callbacks

from jupyter_memmagic.estimation.keras_models.graph_walk import ALIASES, Buffer, bytes_of
from jupyter_memmagic.estimation.timeline import Kind, Timeline


class EagerWatch:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._buffers: dict[int, Buffer] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        op_callbacks.add_op_callback(callback := self._record)
        try:
            yield
        finally:
            op_callbacks.remove_op_callback(callback)
            self._buffers.clear()

    def label(self, tensors: list[Any], kind: Kind) -> None:
        for tensor in tensors:
            if id(tensor) not in self._buffers:
                self._keep(tensor, Buffer(self._timeline, bytes_of(tensor), ""))
            self._timeline.kinds[self._buffers[id(tensor)].block] = kind

    def _record(
        self, kind: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        # A function that is traced meanwhile reports its operations too, with shapes unknown.
        for output in (o for o in outputs or () if hasattr(o, "numpy")):
            if kind in ALIASES:
                if shared := self._buffers.get(id(inputs[0])):
                    self._keep(output, shared)
            elif kind != "ReadVariableOp":
                self._keep(output, Buffer(self._timeline, bytes_of(output), ""))

    def _keep(self, tensor: Any, buffer: Buffer) -> None:
        self._buffers[id(tensor)] = buffer
        weakref.finalize(tensor, self._buffers.pop, id(tensor), None)
