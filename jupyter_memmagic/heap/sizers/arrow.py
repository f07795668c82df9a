"""Arrow, and Hugging Face's data sets, which wrap its tables."""

from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import Contents, Scope, Sizer, spread
from jupyter_memmagic.heap.sizers.shared import MappedFiles, estimated, has_many_chunks
from jupyter_memmagic.records.holder import CPU, MAPPED_FILE

LIBRARY = "arrow"


def _buffer(obj: Any, scope: Scope) -> Contents:
    whole = obj
    while whole.parent is not None:
        whole = whole.parent
    if whole.is_mutable:  # As all from Arrow's pool are, which spares us reading the mappings.
        return Contents(buffers=[Buffer(CPU, whole.address, whole.size, library=LIBRARY)])
    files = MappedFiles.current()
    return Contents(
        buffers=[
            Buffer(files.device_of(whole.address), whole.address, whole.size, library=LIBRARY)
        ],
        children=[files],
    )


def _array(obj: Any, scope: Scope) -> Contents:
    children = scope.base.buffers(obj)
    if inspection.type_name(type(obj)) == "DictionaryArray":
        children.append(obj.dictionary)
    return Contents(children=children)


def _chunked(obj: Any, scope: Scope) -> Contents:
    count, chunk = obj.num_chunks, scope.base.chunk
    if not has_many_chunks(count, scope):
        return Contents(children=[chunk(obj, i) for i in range(count)])
    # A data set may join tables in RAM to mapped ones.
    files, positions = MappedFiles.current(), spread(count, 8, 0)
    lasts = [next(filter(None, reversed(chunk(obj, i).buffers())), None) for i in positions]
    addresses = [last.address for last in lasts if last]
    devices = [files.device_of(address) for address in addresses]
    size = obj.get_total_buffer_size()
    buffers = [
        Buffer(device, -addresses[0], size * devices.count(device) // len(devices), library=LIBRARY)
        for device in (CPU, MAPPED_FILE)
        if device in devices
    ]
    return estimated(Contents(buffers=buffers, children=[files]))


def _table(obj: Any, scope: Scope) -> Contents:
    count = obj.num_columns
    columns = [scope.base.column(obj, i) for i in spread(count, scope.sample_size, id(obj))]
    return Contents(items=columns, scale=count / (len(columns) or 1))


def _data_set_table(obj: Any, scope: Scope) -> Contents:
    """Follow only its Arrow table. Its batches and blocks are the same table again."""
    return Contents(children=[inspection.instance_dict(obj).get("table")])


SIZERS: dict[str, Sizer] = {
    "pyarrow.Buffer": _buffer,
    "pyarrow.Array": _array,
    "pyarrow.ChunkedArray": _chunked,
    "pyarrow.Table": _table,
    "pyarrow.RecordBatch": _table,
    "datasets.Table": _data_set_table,
}
