"""A data frame's columns, and the code that makes them smaller."""

from jupyter_memmagic.records.column import Column, Retyping
from jupyter_memmagic.records.units import MIB, format_size
from jupyter_memmagic.records.usage import largest
from jupyter_memmagic.views.page import Block, Code, Prose, Row, Table, Text, shorten

_COLUMNS_SHOWN = 20


def column_table(retyping: Retyping) -> list[Block]:
    columns = retyping.columns
    shown = largest(columns, _COLUMNS_SHOWN, lambda column: column.bytes)
    rows = [[Text(title, "strong") for title in ("column", "dtype", "size")], *map(_row, shown)]
    if any(column.better_dtype for column in columns):
        rows[0] += [Text("could be", "strong"), Text("size", "strong")]
    if hidden := len(columns) - len(shown):
        size = sum(column.bytes for column in columns) - sum(column.bytes for column in shown)
        saved = sum(c.saving_bytes for c in columns) - sum(c.saving_bytes for c in shown)
        texts = (
            f"{hidden:,} more",
            "",
            format_size(size),
            "",
            format_size(size - saved) * bool(saved),
        )
        rows.append([Text(text, "faint") for text in texts])
    return [Table([[]]), Table(rows, right=(2, 4)), Table([[]])] if columns else []


def retyping_advice(retyping: Retyping, is_shared: bool) -> list[Block]:
    columns, blocks = retyping.columns, list[Block]()
    saving, size = sum(c.saving_bytes for c in columns), sum(c.bytes for c in columns)
    unchecked = sum(not column.checked for column in columns)
    if saving >= min(MIB, max(MIB / 16, size / 4)) and retyping.code:
        condition = ", once nothing else holds the old columns" * is_shared
        if retyping.cautions:
            blocks.append(Prose("Take care: smaller types can change your results.", "warning"))
            blocks += [Prose(caution) for caution in retyping.cautions]
        blocks += [Prose(f"To save {format_size(saving)}{condition}:"), Code(retyping.code)]
        if retyping.reading_option:
            blocks.append(
                Prose("If it comes from a file, pass this to `read_csv` to lower the peak too:")
            )
            blocks.append(Code(retyping.reading_option))
    elif columns and not unchecked:
        blocks.append(Prose("No other dtype would save much.", "faint"))
    if unchecked:
        count = f"{unchecked:,} column{'s' * (unchecked > 1)}"
        blocks.append(Prose(f"Time ran out before the values of {count} were read.", "faint"))
    return blocks


def _row(column: Column) -> Row:
    about, better = "~" * column.sampled, column.better_dtype
    return [
        Text(shorten(column.name, 32)),
        Text(shorten(column.dtype, 24), "faint"),
        Text(about + format_size(column.bytes)),
        Text(better or ""),
        Text(
            "~" * (column.change == "category") + format_size(column.better_bytes) if better else ""
        ),
        Text("loses digits" * column.lossy or "not read" * (not column.checked), "faint"),
    ]
