"""Linear layers that hold and allocate what bitsandbytes' 4-bit and 8-bit layers do on CUDA."""

from typing import Any

import torch

# One scale for this many weights; in double quantisation, one more for this many scales.
_BLOCK, _SCALE_BLOCK = 64, 256


class QuantizedLinear(torch.nn.Module):
    def __init__(self, shape: tuple[int, int], bias: Any, scheme: str, compute_dtype: Any) -> None:
        """Take the weight's shape, outputs first. With no `compute_dtype`, use the input's."""
        super().__init__()
        self.out_features, self.in_features = self.shape = shape
        self.scheme, self.compute_dtype = scheme, compute_dtype
        count = shape[0] * shape[1]
        packed = _empty(count if scheme == "int8" else -(-count // 2), torch.uint8)
        self.weight = torch.nn.Parameter(packed, requires_grad=False)
        self.bias = bias
        scales = shape[0] if scheme == "int8" else -(-count // _BLOCK)
        if scheme == "nf4-double":
            self.register_buffer("packed_scales", _empty(scales, torch.uint8))
            scales = -(-scales // _SCALE_BLOCK)
        self.register_buffer("scales", _empty(scales, torch.float32))

    def forward(self, source: Any) -> Any:
        if self.scheme == "int8":
            return _Product8.apply(source, self)
        return _Product4.apply(source.to(self.compute_dtype or source.dtype), self).to(source.dtype)


def stand_in(module: Any, twins: Any) -> QuantizedLinear | None:
    """Return the stand-in for one of bitsandbytes' layers, whose kernels need data."""
    names = {k.__name__ for k in type(module).__mro__ if k.__module__.startswith("bitsandbytes.")}
    if not names & {"Linear4bit", "Linear8bitLt"}:
        return None
    scheme = "int8"
    if "Linear4bit" in names:
        scheme = "nf4-double" if getattr(module.weight, "compress_statistics", False) else "nf4"
    bias = None if module.bias is None else twins.tensor(module.bias)
    shape = module.out_features, module.in_features
    return QuantizedLinear(shape, bias, scheme, getattr(module, "compute_dtype", None))


def _empty(shape: Any, dtype: Any) -> Any:
    return torch.empty(shape, dtype=dtype, device="meta")


class _Product4(torch.autograd.Function):
    """Unpacks the whole weight in each pass, and keeps nothing between them."""

    @staticmethod
    def forward(context: Any, source: Any, layer: QuantizedLinear) -> Any:
        context.shape = layer.shape
        return torch.nn.functional.linear(source, source.new_empty(layer.shape))

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        return gradient @ gradient.new_empty(context.shape), None


class _Product8(torch.autograd.Function):
    """Multiplies 8-bit copies into 32-bit sums. Its node keeps the input, checkpointed or not."""

    @staticmethod
    def forward(context: Any, source: Any, layer: QuantizedLinear) -> Any:
        context.shape, context.dtype = layer.shape, source.dtype
        context.source = source.detach() if context.needs_input_grad[0] else None
        packed = torch.empty_like(source.to(torch.float16), dtype=torch.int8)
        sums = packed.new_empty((*source.shape[:-1], layer.out_features), dtype=torch.int32)
        return sums.to(torch.float16).to(source.dtype)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        return gradient.to(context.dtype) @ _empty(context.shape, context.dtype), None
