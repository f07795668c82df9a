"""The standard library."""

from jupyter_memmagic.diagnosis.traps.trap import Trap, of

_KEEPS_LITTLE = "though the cell keeps only a small part"

TRAPS = (
    Trap(
        of("itertools", "product permutations combinations combinations_with_replacement"),
        "has very many results, and they are all kept",
        "Loop over the iterator itself, with no `list()` around it, or take pieces with `islice`.",
    ),
    Trap(
        of("builtins _io io gzip pathlib sqlite3", "readlines read_text read_bytes read fetchall"),
        f"reads everything into memory at once, {_KEEPS_LITTLE}",
        "Go through it line by line (`for line in file:`), or in chunks with `read(size)`, "
        "`shutil.copyfileobj` or `fetchmany`.",
        "passing",
        is_method=True,
    ),
    Trap(
        of("xml lxml", "parse fromstring"),
        f"builds the tree of the whole document, {_KEEPS_LITTLE}",
        "Use `iterparse`, and `clear()` each element when you have read it.",
        "passing",
    ),
    Trap(
        of("json pickle _pickle", "dumps"),
        "builds the whole output in memory",
        "Write straight to the file with `dump`, or write one record on each line.",
        "passing",
    ),
)
