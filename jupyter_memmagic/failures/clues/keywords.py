"""Fixes that add one argument to the user's call."""

import ast
from typing import Any

from jupyter_memmagic.diagnosis.oom.forms import HOST
from jupyter_memmagic.diagnosis.oom.reading import Clue, Message
from jupyter_memmagic.failures.failed_call import with_keywords
from jupyter_memmagic.failures.live_traceback import LiveTraceback

_CHUNK_ROWS = 100_000


def checkpoint(live: LiveTraceback, message: Message) -> Clue:
    if message.device == HOST:
        return Clue(fix=add_keywords(live, "torch", "load", mmap=True))
    return Clue(fix=add_keywords(live, "torch", "load", map_location="cpu"))


def mapped_array(live: LiveTraceback, message: Message) -> Clue:
    return Clue(fix=add_keywords(live, "numpy", "load", mmap_mode="r"))


def thin_svd(live: LiveTraceback, message: Message) -> Clue:
    fixes = (add_keywords(live, one, "svd", full_matrices=False) for one in ("numpy", "scipy"))
    return Clue(fix=next(filter(None, fixes), None))


def chunks(live: LiveTraceback, message: Message) -> Clue | None:
    if not live.failed or not add_keywords(live, "pandas", "read_csv", chunksize=_CHUNK_ROWS):
        return None
    node = live.failed.node
    call = with_keywords(ast.Call(node.func, node.args, node.keywords), chunksize=_CHUNK_ROWS)
    return Clue(fix=f"for chunk in {ast.unparse(call)}:\n    ...  # Keep only what you need of it.")


def add_keywords(live: LiveTraceback, package: str, function: str, **values: Any) -> str | None:
    """Return the user's statement with these arguments, if it called this function without."""

    def change(call: ast.Call) -> ast.Call | None:
        before = ast.dump(call)
        # A second positional argument might be the very one.
        is_plain = len(call.args) <= 1
        return call if is_plain and ast.dump(with_keywords(call, **values)) != before else None

    if live.failed and live.went_straight_to(package, function):
        return live.failed.rewritten(change)
    return None
