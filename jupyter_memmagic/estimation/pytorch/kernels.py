"""Makes data-less tensors take the fused kernels that CUDA tensors take.

Left alone they take the generic ones, which keep far more: a float mask for dropout, and the
whole attention matrix.
"""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from jupyter_memmagic.estimation.pytorch.recurrent import recurrent
from jupyter_memmagic.estimation.timeline import Timeline

aten = torch.ops.aten


@contextlib.contextmanager
def cuda_kernels(timeline: Timeline) -> Iterator[None]:
    kernels: dict[str, Any] = {"dropout": _dropout, "scaled_dot_product_attention": _attention}
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        kernels[f"{name}.input"] = partial(recurrent, timeline)
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name, kernel in kernels.items():
            library.impl(name, kernel, "AutogradMeta")
        yield


def _dropout(source: Any, p: float, train: bool) -> Any:
    return aten.native_dropout(source, p, train)[0] if train and p else source


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    half = query.element_size() == 2
    fusable = query.dim() == 4 and query.element_size() <= 4
    fusable = fusable and not query.shape[-1] % (8 if half else 4)
    # Only flash attention shares keys between heads, and it takes neither float32 nor a mask.
    if not fusable or (query.shape[1] != key.shape[1] and not (half and attn_mask is None)):
        return aten.scaled_dot_product_attention.default.decompose(
            query, key, value, attn_mask, dropout_p, is_causal, **options
        )
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.empty_like(attn_mask, dtype=query.dtype)
        attn_mask = attn_mask.expand(*query.shape[:3], key.shape[2])
    return _FusedAttention.apply(query, key, value, attn_mask)


class _FusedAttention(torch.autograd.Function):
    """Keeps its inputs, its output and one float for each query."""

    @staticmethod
    def forward(context: Any, query: Any, key: Any, value: Any, mask: Any) -> Any:
        batch, heads, length, _ = query.shape
        output = query.new_empty(batch, length, heads, value.shape[-1]).transpose(1, 2)
        totals = query.new_empty(batch, heads, math.ceil(length / 32) * 32, dtype=torch.float32)
        context.save_for_backward(query, key, value, mask, output, totals)
        return output

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        *inputs, mask, _, _ = context.saved_tensors
        gradients = [t.new_empty(t.transpose(1, 2).shape).transpose(1, 2) for t in inputs]
        of_mask = mask.new_empty(mask.shape) if context.needs_input_grad[3] else None
        inputs[0].new_empty(inputs[0].shape, dtype=torch.float32)  # Where it sums for the query.
        return *gradients, of_mask
