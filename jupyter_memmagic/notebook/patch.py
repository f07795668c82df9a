"""Replaces a method on one object, reversibly."""

from collections.abc import Callable
from typing import Any


class MethodPatch:
    def __init__(self, owner: object, name: str, replacement: Callable[..., Any]) -> None:
        self.original: Callable[..., Any] = getattr(owner, name)
        self._owner, self._name = owner, name
        self._shadowed = name in vars(owner)
        self._target = replacement
        setattr(owner, name, self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._target(*args, **kwargs)

    def undo(self) -> None:
        """If another extension has wrapped us since, stay in its chain and do nothing."""
        self._target = self.original
        if vars(self._owner).get(self._name) is self:
            if self._shadowed:
                setattr(self._owner, self._name, self.original)
            else:
                delattr(self._owner, self._name)
