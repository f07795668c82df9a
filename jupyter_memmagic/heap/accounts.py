"""Accounts for all of the process's resident memory."""

from jupyter_memmagic.heap.inventory import ASKED_BUDGET_S, Inventory
from jupyter_memmagic.heap.walk import Walk
from jupyter_memmagic.probes import allocators
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.holder import CPU, Accounts
from jupyter_memmagic.records.holdings import list_holders
from jupyter_memmagic.records.units import MIB, format_size


def take_accounts(inventory: Inventory, resident: int | None, libraries: int) -> Accounts:
    """`libraries` is the anonymous memory that the interpreter and imports are known to take."""
    anonymous, retained = allocators.anonymous_bytes(), allocators.retained_by_malloc()
    walk = Walk(ASKED_BUDGET_S)
    census = walk.run(inventory.roots())
    holders = list_holders(census, inventory.variables.cells)
    if resident is None:
        return Accounts(None, {}, holders)
    large = [c for c in walk.buffers if c.buffer.device == CPU and c.counted >= MIB]
    absent = sum(
        (1 - allocators.resident_bytes(c.buffer.address, c.buffer.size) / c.buffer.size)
        * (c.counted * c.weight)
        for c in large
        if c.buffer.address > 0
    )
    held = sum(root.sizes.get(CPU, 0) for root in census.roots.values()) - absent
    files = 0 if anonymous is None else max(0, resident - anonymous)
    claims = {
        "variables and IPython's caches": int(held),
        "Python and libraries": libraries + files,
        "freed, but kept by the allocator": retained or 0,
        "unexplained": resident,
    }
    # The surer figures come first, and none may claim what an earlier one has.
    parts, left = {}, resident
    for name, size in claims.items():
        parts[name] = max(0, min(size, left))
        left -= parts[name]
    notes = []
    if absent >= 16 * MIB:
        notes.append(f"{format_size(absent)} of the arrays is not in RAM: unwritten, or in swap.")
    if parts["unexplained"] >= max(100 * MIB, resident / 10) and imported("tensorflow"):
        notes.append(
            "TensorFlow's graphs are unexplained, as is RAM that it keeps from freed tensors, such "
            "as the copies that `fit` makes of whole arrays. Feeding it batches from a "
            "`keras.utils.PyDataset` avoids those copies, and a restart returns it all."
        )
    return Accounts(resident, parts, holders, notes)
