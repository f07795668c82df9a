"""Makes data-less tensors take the fused kernels that CUDA tensors take.

Left alone they take the generic ones, which keep far more: a float mask for dropout, and the
whole attention matrix.
"""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from jupyter_memmagic.estimation.pytorch.attention import Attention
from jupyter_memmagic.estimation.pytorch.recurrent import recurrent
from jupyter_memmagic.estimation.request import Request
from jupyter_memmagic.estimation.timeline import Timeline

aten = torch.ops.aten


@contextlib.contextmanager
def cuda_kernels(timeline: Timeline, request: Request) -> Iterator[None]:
    kernels: dict[str, Any] = {
        "dropout": _dropout,
        "scaled_dot_product_attention": Attention(timeline, request).run,
        "softmax.int": partial(_softmax, aten._softmax),
        "log_softmax.int": partial(_softmax, aten._log_softmax),
    }
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        kernels[f"{name}.input"] = partial(recurrent, timeline)
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name, kernel in kernels.items():
            library.impl(name, kernel, "AutogradMeta")
        yield


def _dropout(source: Any, p: float, train: bool) -> Any:
    return aten.native_dropout(source, p, train)[0] if train and p else source


def _softmax(operator: Any, source: Any, dim: int, dtype: Any = None) -> Any:
    """Run a softmax as CUDA does, from float16 to float32 without a copy between."""
    if source.dtype == torch.float16 and dtype == torch.float32:
        return operator(source, dim, True)
    return operator(source if dtype is None else source.to(dtype), dim, False)
