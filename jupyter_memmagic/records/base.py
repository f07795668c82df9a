"""What every record can do: become JSON and show itself."""

from array import array
from dataclasses import fields
from types import ModuleType
from typing import Any


class Record:
    """Base of the frozen dataclasses that users see."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the record as values that `json.dumps` accepts."""
        declared = fields(self)  # type: ignore[arg-type]
        return {field.name: _plain(getattr(self, field.name)) for field in declared}

    def __repr__(self) -> str:
        return str(load_views().as_text(self))

    def _repr_html_(self) -> str:
        return str(load_views().as_html(self))


def load_views() -> ModuleType:
    """Import the views late: they depend on the records, and the recorder needs none."""
    from jupyter_memmagic import views

    return views


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, array)):
        return [_plain(item) for item in value]
    return value
