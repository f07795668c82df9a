"""What CUDA operators allocate for themselves, which their shape functions do not show."""

from typing import Any

import torch

aten = torch.ops.aten
CONVOLUTIONS = (aten.convolution.default, aten.convolution_backward.default)
MATRIX_PRODUCTS = (aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default)
# Their one number lives on in the storage of all the terms that it was reduced from.
ROOMY_LOSSES = (aten.mse_loss.default, aten.smooth_l1_loss.default)

# How many leading arguments each of these makes contiguous before it starts.
_NEEDS_CONTIGUOUS = {
    aten.native_layer_norm.default: 1,
    aten.native_layer_norm_backward.default: 2,
    aten._softmax.default: 1,
    aten._log_softmax.default: 1,
    aten._softmax_backward_data.default: 2,
    aten._log_softmax_backward_data.default: 2,
}


def size_of(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def copies(operator: Any, args: tuple[Any, ...]) -> list[int]:
    """Return the sizes of the copies that the operator makes of its arguments."""
    if operator in _NEEDS_CONTIGUOUS:
        sizes = [size_of(t) for t in args[: _NEEDS_CONTIGUOUS[operator]] if not t.is_contiguous()]
        # CUDA's kernel starts from the product of the gradient and the result.
        return sizes + [size_of(args[0])] * (operator is aten._softmax_backward_data.default)
    if operator in CONVOLUTIONS:
        *data, weight = _operands(operator, args)
        layout = _layout(data[-1], weight)
        return [size_of(t) for t in (*data, weight) if not t.is_contiguous(memory_format=layout)]
    return []


def as_cudnn_lays_out(operator: Any, args: tuple[Any, ...], result: Any) -> Any:
    """Return a convolution's results, channels last if its input or its weight is."""
    layout = _layout(*_operands(operator, args)[-2:])

    def arranged(tensor: Any) -> Any:
        if tensor is None or tensor.dim() != 4 or tensor.is_contiguous(memory_format=layout):
            return tensor
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta", memory_format=layout)

    return tuple(map(arranged, result)) if isinstance(result, tuple) else arranged(result)


def convolution_workspace(operator: Any, args: tuple[Any, ...], result: Any) -> int:
    *data, weight = _operands(operator, args)
    forward = operator is CONVOLUTIONS[0]
    source, output, groups = (data[0], result, args[8]) if forward else (data[1], data[0], args[9])
    if groups > 1 and groups == source.shape[1]:
        return 0  # Depthwise kernels work in place.
    if _layout(source, weight) is torch.channels_last:
        return size_of(weight)
    # Tensor cores read channels last, so cuDNN may transpose all three operands.
    return size_of(source) + size_of(output) + size_of(weight)


def _operands(operator: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return args[:2] if operator is CONVOLUTIONS[0] else args[:3]


def _layout(source: Any, weight: Any) -> Any:
    last = any(
        t.dim() == 4 and t.stride(1) == 1 and not t.is_contiguous() for t in (source, weight)
    )
    return torch.channels_last if last else torch.contiguous_format
