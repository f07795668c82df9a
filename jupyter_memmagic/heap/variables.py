"""The user's variables, at a cost that does not grow with the number of cells run."""

import itertools
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

_IPYTHONS_OWN = re.compile(r"_{2,3}|_i{1,3}|_i?\d+|_[iod]h|In|Out|exit|quit|get_ipython|__\w+__")
_INPUT = re.compile(r"_i\d+")
_ABSENT = object()


class Variables:
    """IPython adds a name such as `_i7` for every cell, and never moves it.

    A dictionary keeps its order, so whatever is new stands after the last such name seen.
    """

    def __init__(self, namespace: dict[str, Any], shell: Any) -> None:
        self._namespace, self._shell = namespace, shell
        self._names: dict[str, None] = {}
        self._landmark: object = _ABSENT

    def items(self) -> Iterator[tuple[str, Any]]:
        self._learn_new_names()
        for name in list(self._names):
            value = self._namespace.get(name, _ABSENT)
            if value is _ABSENT:
                self._names.pop(name, None)
            elif self._is_the_users(name, value):
                yield name, value

    def _is_the_users(self, name: str, value: object) -> bool:
        shell = self._shell
        if type(value) is ModuleType or (
            shell and shell.user_ns_hidden.get(name, _ABSENT) is value
        ):
            return False
        # `_` is a variable like any other once the user has assigned to it.
        return not (name == "_" and shell and value is shell.displayhook._)

    def _learn_new_names(self) -> None:
        landmark = self._landmark
        try:
            newest = list(
                itertools.takewhile(lambda name: name is not landmark, reversed(self._namespace))
            )
        except RuntimeError:  # Another thread has changed the namespace.
            newest = list(self._namespace)[::-1]
        for name in reversed(newest):
            if type(name) is not str:
                continue
            if name[:1] not in "_IOeqg" or not _IPYTHONS_OWN.fullmatch(name):
                self._names.pop(name, None)
                self._names[name] = None
            elif _INPUT.fullmatch(name):
                self._landmark = name
