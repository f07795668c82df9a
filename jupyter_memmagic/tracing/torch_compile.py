"""Keeps `torch.compile` away from our callbacks, which it would take for the user's code."""

import sys
from collections.abc import Iterable
from types import CodeType

TOO_OLD = "before PyTorch 2.7, torch.compile cannot be kept away from them"


def hide(codes: Iterable[CodeType]) -> bool:
    """Return whether they, and all that they call, are safe from it for now."""
    if "torch._dynamo" not in sys.modules:  # Its import lasts for many samples, so we ask in time.
        return True
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    if not hasattr(frames, "_FrameExecStrategy"):  # Before PyTorch 2.7.
        return False
    skip = frames._FrameAction.SKIP
    for code in codes:
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
    return True
