"""Runs operators on tensors without data, remembering each answer.

Many of PyTorch's shape functions are Python and take a millisecond. Layers and steps repeat.
"""

from functools import cache
from typing import Any

import torch

_answers: dict[Any, Any] = {}
_MAX_ANSWERS = 20_000


def tensors_in(values: Any) -> list[Any]:
    if isinstance(values, torch.Tensor):
        return [values]
    found = []
    if isinstance(values, list | tuple):
        for value in values:
            if isinstance(value, torch.Tensor):
                found.append(value)
            elif isinstance(value, list | tuple) and value and not isinstance(value[0], int):
                found += tensors_in(value)
    return found


def map_tensors(change: Any, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([map_tensors(change, item) for item in value])
    if type(value) is dict:
        return {key: map_tensors(change, item) for key, item in value.items()}
    return value


def storage_id(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def forget() -> None:
    _answers.clear()


@cache
def effect(operator: Any) -> str:
    """Return what an operator does to its tensors.

    That is `view`, `writes` (into its first argument), `each` (of a list), `new` or `other`.
    """
    schema = operator._schema
    name = schema.name.partition("::")[2]
    if name.startswith(("_foreach_", "_fused_")) and not schema.returns:
        return "each"
    if operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view":
        return "view"
    if not schema.is_mutable:
        return "new"
    return "writes" if name.endswith("_") and len(schema.returns) == 1 else "other"


def run(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]) -> Any:
    does = effect(operator)
    if does == "each":
        return None
    if does in ("view", "other"):
        return operator(*args, **kwargs)
    key = (operator, _signature(args), _signature(list(kwargs.items())))
    if key in _answers:
        return args[0] if does == "writes" else _rebuild(_answers[key])
    result = _infer(operator, args, kwargs)
    if len(_answers) >= _MAX_ANSWERS:
        forget()
    outputs = tensors_in(result)
    if does == "writes":
        _answers[key] = None
    elif outputs and all(output.is_meta and output.layout == torch.strided for output in outputs):
        storages = {storage_id(output) for output in outputs}
        if len(storages) == len(outputs) and storages.isdisjoint(map(storage_id, inputs)):
            _answers[key] = map_tensors(_Layout, result)
            # A shape function's result may be a view of something larger; a kernel's is not.
            return _rebuild(_answers[key])
    return result


def _infer(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if operator._schema.name != "aten::_grouped_mm" or args[0].dtype == torch.bfloat16:
        return operator(*args, **kwargs)
    # The product of a mixture of experts runs in any type, but its shape function takes only one.
    operands = [operand.to(torch.bfloat16) for operand in args[:2]]
    return operator(*operands, *args[2:], **kwargs).to(args[0].dtype)


class _Layout:
    __slots__ = ("dtype", "shape", "stride")

    def __init__(self, tensor: Any) -> None:
        self.shape, self.stride, self.dtype = tensor.shape, tensor.stride(), tensor.dtype


def _rebuild(answer: Any) -> Any:
    if isinstance(answer, _Layout):
        return torch.empty_strided(answer.shape, answer.stride, dtype=answer.dtype, device="meta")
    return type(answer)(map(_rebuild, answer)) if isinstance(answer, list | tuple) else answer


def _signature(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple([_signature(item) for item in value])
    return type(value), value  # 1, 1.0 and True are equal, yet promote differently.
