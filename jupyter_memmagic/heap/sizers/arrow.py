"""Arrow and Polars."""

import sys
from typing import Any

from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import Contents, Scope, Sizer, spread
from jupyter_memmagic.records.holder import CPU, MAPPED_FILE


def _buffer(obj: Any, scope: Scope) -> Contents:
    whole = obj
    while whole.parent is not None:
        whole = whole.parent
    # What Arrow's pool does not hold is a memory map, or belongs to another library's array.
    pooled = whole.size <= sys.modules["pyarrow"].total_allocated_bytes() or whole.is_mutable
    device = CPU if pooled or not _is_mapped(whole.address) else MAPPED_FILE
    return Contents(buffers=[Buffer(device, whole.address, whole.size)])


def _is_mapped(address: int) -> bool:
    try:
        with open("/proc/self/maps", "rb") as maps:
            for line in maps:
                start, _, end = line.partition(b" ")[0].partition(b"-")
                if int(start, 16) <= address < int(end, 16):
                    return b" /" in line
    except OSError:
        pass
    return False


def _array(obj: Any, scope: Scope) -> Contents:
    children = scope.base.buffers(obj)
    if type(obj) is sys.modules["pyarrow"].DictionaryArray:
        children.append(obj.dictionary)
    return Contents(children=children)


def _pieces(obj: Any, scope: Scope, count: int, get: Any) -> Contents:
    pieces = [get(obj, i) for i in spread(count, scope.sample_size, id(obj))]
    return Contents(items=pieces, scale=count / (len(pieces) or 1))


def _chunked(obj: Any, scope: Scope) -> Contents:
    return _pieces(obj, scope, obj.num_chunks, scope.base.chunk)


def _table(obj: Any, scope: Scope) -> Contents:
    return _pieces(obj, scope, obj.num_columns, scope.base.column)


def _polars_frame(obj: Any, scope: Scope) -> Contents:
    return Contents(children=obj.get_columns())


def _polars_series(obj: Any, scope: Scope) -> Contents:
    """Polars tells a column's address only if it is one run of plain numbers."""
    size, address = obj.estimated_size(), -id(obj)
    dtype = str(obj.dtype())
    if dtype in ("String", "Binary"):
        # The estimate is the text alone. Each value has 16 bytes, which hold up to 12 of it.
        size = 16 * obj.len() + (size if size > 12 * obj.len() else 0)
    elif dtype.startswith(("Int", "UInt", "Float")) and obj.n_chunks() == 1:
        describe = getattr(obj, "_get_buffer_info", None) or getattr(obj, "as_single_ptr", None)
        found = describe() if describe else address
        address = found[0] if type(found) is tuple else found
    return Contents(buffers=[Buffer(CPU, address, size)])


SIZERS: dict[str, Sizer] = {
    "pyarrow.Buffer": _buffer,
    "pyarrow.Array": _array,
    "pyarrow.ChunkedArray": _chunked,
    "pyarrow.Table": _table,
    "pyarrow.RecordBatch": _table,
    "builtins.PyDataFrame": _polars_frame,
    "builtins.PySeries": _polars_series,
}
