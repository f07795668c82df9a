"""Objects behind which native code may keep any amount. Their size is a lower bound."""

import datetime
import sys
import types
import weakref
from typing import Any, Literal

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.contents import Contents, Scope, Sizer
from jupyter_memmagic.heap.sizers import python

# What is large in these has a sizer. Their other native classes are small, such as dtypes.
_UNDERSTOOD = {
    *("numpy", "pandas", "scipy", "sklearn", "pyarrow", "matplotlib", "PIL"),
    *("torch", "tensorflow", "keras", "jax", "jaxlib", "cupy", "ml_dtypes", "optree", "google"),
    *("h5py", "netCDF4", "cftime", "kiwisolver", "contourpy", "pydantic_core", "regex", "_regex"),
    *("zmq", "wrapt", "_wrappers", "cytoolz", "msgpack", "yaml", "rpds", "multidict", "yarl"),
}
_CAPSULE = type(datetime.datetime_CAPI)
_FLAGS, _HEAP_TYPE = type.__dict__["__flags__"], 1 << 9
_NATIVE_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_MOST_ATTRIBUTES, _MOST_CLASSES = 64, 10_000

# `native` is an extension's class, and `wrapper` a library's class in Python.
_Origin = Literal["native", "wrapper", "plain"]
# By id, since a class's hash may be the user's code.
_origins: dict[int, tuple[weakref.ref[type], _Origin]] = {}


def instance(obj: Any, scope: Scope) -> Contents:
    """Size an object that has no sizer of its own, and mark it opaque if it may hide memory."""
    contents, kind = python.instance(obj, scope), type(obj)
    known = _origins.get(id(kind))
    if known is None or known[0]() is not kind:
        if len(_origins) >= _MOST_CLASSES:
            _origins.clear()
        known = _origins[id(kind)] = weakref.ref(kind), _origin(kind)
    if known[1] == "native" or (known[1] == "wrapper" and _has_capsule(contents)):
        return contents._replace(opaque=True)
    return contents


def _opaque(obj: Any, scope: Scope) -> Contents:
    return python.instance(obj, scope)._replace(opaque=True)


def _pointer(obj: Any, scope: Scope) -> Contents:
    return Contents(inspection.shallow_size(obj), opaque=scope.base.__bool__(obj))


def _origin(kind: type) -> _Origin:
    foreign = [base for base in inspection.ancestry(kind) if not _is_pythons(base)]
    if any(inspection.package_name(base) in _UNDERSTOOD for base in foreign):
        return "plain"
    if any(map(_is_native, foreign)):
        return "native"
    return "wrapper" if foreign and not inspection.is_users(kind) else "plain"


def _is_pythons(kind: type) -> bool:
    """Return whether a class is Python's own, or a tool's class for native functions.

    Classes from Rust often claim to be built in, but unlike Python's are made at run time.
    """
    package = inspection.package_name(kind)
    if package == "builtins":
        return not _FLAGS.__get__(kind) & _HEAP_TYPE or issubclass(kind, BaseException)
    # The tools that make extensions have classes of their own for functions.
    is_function = inspection.type_name(kind).startswith(("pybind11_detail", "nb_", "cython_func"))
    return package in sys.stdlib_module_names or package.startswith("_cython_") or is_function


def _is_native(kind: type) -> bool:
    return any(
        (type(member) is types.BuiltinFunctionType and member.__self__ is kind)
        or (any(type(member) is one for one in _NATIVE_METHODS) and member.__objclass__ is kind)
        for member in list(inspection.class_namespace(kind).values())
    )


def _has_capsule(contents: Contents) -> bool:
    for referent in contents.items:
        is_state = type(referent) is dict and len(referent) <= _MOST_ATTRIBUTES
        for value in list(referent.values()) if is_state else (referent,):
            if type(value) is _CAPSULE:
                return True
    return False


SIZERS: dict[str, Sizer] = {
    "builtins.object": instance,
    "ctypes.c_void_p": _pointer,
    **dict.fromkeys(
        ("builtins.SwigPyObject", "sqlite3.Connection", "scipy.cKDTree", "builtins.SuperLU"),
        _opaque,
    ),
}
