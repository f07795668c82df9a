"""Real values for the few small tensors that steer a model: masks, lengths and positions.

Language models ask whether a mask is all ones, for instance. Following such values beside the
data-less tensors spares them the fall-back to real batches.
"""

from typing import Any

import torch

from jupyter_memmagic.estimation.pytorch.shapes import effect, map_tensors, storage_id, tensors_in

MAX_KNOWN_ELEMENTS = 2**21


class KnownValues:
    def __init__(self) -> None:
        self._storages: dict[int, Any] = {}

    def learn(self, tensor: Any, values: Any) -> None:
        if tensor.untyped_storage().nbytes() > MAX_KNOWN_ELEMENTS * tensor.element_size():
            return
        if values.is_meta or 0 in tensor.stride():
            return
        self._storages[storage_id(tensor)] = torch.UntypedStorage(tensor.untyped_storage().nbytes())
        self.of(tensor).copy_(values.detach())

    def forget(self, storage: int) -> None:
        self._storages.pop(storage, None)

    def cover(self, tensors: list[Any]) -> bool:
        return all(not t.is_meta or storage_id(t) in self._storages for t in tensors)

    def of(self, tensor: Any) -> Any:
        if not tensor.is_meta:
            return tensor
        place = tensor.storage_offset(), tensor.shape, tensor.stride()
        return torch.empty(0, dtype=tensor.dtype).set_(self._storages[storage_id(tensor)], *place)

    def compute(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if "device" in kwargs:
            kwargs = {**kwargs, "device": torch.device("cpu")}
        return operator(*map_tensors(self.of, args), **map_tensors(self.of, kwargs))

    def follow(
        self,
        operator: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        inputs: list[Any],
        result: Any,
    ) -> None:
        """Keep what is known in step with an operator that has just given `result`."""
        does = effect(operator)
        if does == "view":
            return
        outputs = tensors_in(args[0] if does == "each" else result)
        if self.cover(inputs) and _worth_computing(operator, inputs, outputs):
            computed = self.compute(operator, args, kwargs)
            if does == "new":
                for output, values in zip(outputs, tensors_in(computed), strict=True):
                    self.learn(output, values)
        elif does != "new":
            for output in outputs:
                self.forget(storage_id(output))


def _worth_computing(operator: Any, inputs: list[Any], outputs: list[Any]) -> bool:
    if "empty" in operator.__name__ or torch.Tag.nondeterministic_seeded in operator.tags:
        return False
    if any(output.numel() > MAX_KNOWN_ELEMENTS for output in outputs):
        return False
    # Floating-point tensors made from nothing are mostly states and buffers, and steer nothing.
    return bool(inputs) or all(o.dim() <= 2 or not o.is_floating_point() for o in outputs)
