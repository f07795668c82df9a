"""A full GPU: `gpu-spill`, `gpu-preallocated`, `gpu-fragmented` and `gpu-other-process`."""

from collections.abc import Iterator

from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.gpu import Gpu
from jupyter_memmagic.records.units import MIB, format_size

_LOOKS_FULL = 0.7
_LARGE_SHARE = 0.3
# Pinned buffers are shared memory too, so it is a spill only while the card is full.
_FULL_ENOUGH_TO_SPILL = 0.85
_SPILLED_BYTES = 256 * MIB
_ON_DEMAND = {
    "tensorflow": "`os.environ['TF_FORCE_GPU_ALLOW_GROWTH'] = 'true'`",
    "jax": "`os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] = 'false'`",
}


def find(case: Case) -> Iterator[Finding]:
    for gpu in case.trace.gpus:
        yield from _spill(gpu)
        used, total = gpu.device.after_bytes, gpu.total_bytes
        in_use = gpu.allocators or (gpu.process and gpu.process.after_bytes)
        if in_use and used and total and used >= _LOOKS_FULL * total:
            yield from _judge(gpu, used, total)


def _spill(gpu: Gpu) -> Iterator[Finding]:
    spilled, total = (gpu.shared.rise_bytes or 0) if gpu.shared else 0, gpu.total_bytes
    full = total and (gpu.device.peak_bytes or 0) >= _FULL_ENOUGH_TO_SPILL * total
    if total and full and spilled >= _SPILLED_BYTES and not gpu.shared_with_host:
        refuse = (
            " To get an error in place of the slowdown, set “CUDA - Sysmem Fallback Policy” to "
            "“Prefer No Sysmem Fallback” in the NVIDIA Control Panel."
        )
        yield Finding(
            "gpu-spill",
            f"GPU {gpu.index}'s own {format_size(total)} was full, so {format_size(spilled)} "
            "spilled into RAM as shared GPU memory, which is many times slower.",
            "Use a smaller batch or mixed precision; `%memfit` finds the largest batch that fits."
            + refuse * _is_nvidia(gpu),
            spilled,
        )


def _is_nvidia(gpu: Gpu) -> bool:
    return (gpu.uuid or "").startswith(("GPU-", "MIG-"))


def _judge(gpu: Gpu, used: int, total: int) -> Iterator[Finding]:
    name = f"GPU {gpu.index}"
    ours = gpu.process.after_bytes if gpu.process else None
    if ours is None and all(a.reserved.after_bytes is not None for a in gpu.allocators):
        # Without the driver's word, allow generously for the CUDA context.
        ours = sum(a.reserved.after_bytes or 0 for a in gpu.allocators) + min(2**30, total // 8)
    if ours is not None and used - ours >= _LARGE_SHARE * total:
        yield Finding(
            "gpu-other-process",
            f"Other programs hold {format_size(used - ours)} of {name}'s {format_size(total)}.",
            "Shut down notebooks that you have finished with. `%memwatch` "
            + (
                "and `!nvidia-smi` show who holds it." if _is_nvidia(gpu) else "shows their shares."
            ),
            used - ours,
        )
    for allocator in gpu.allocators:
        tensors = allocator.in_use.after_bytes or 0
        unused = (ours or used) - (allocator.in_use.peak_bytes or 0)
        if allocator.name in _ON_DEMAND and unused >= _LARGE_SHARE * total:
            yield Finding(
                "gpu-preallocated",
                f"{name} looks full because {allocator.name} takes most of a card at its start. "
                f"Your tensors need only {format_size(tensors)}.",
                "Nothing is wrong. To share the card, restart the kernel and run "
                f"{_ON_DEMAND[allocator.name]} before the import.",
                unused,
            )
        elif (
            allocator.name not in _ON_DEMAND
            and (allocator.cached_bytes or 0) >= _LARGE_SHARE * total
        ):
            yield Finding(
                "gpu-fragmented",
                f"{allocator.name} holds {format_size(allocator.cached_bytes or 0)} of {name} in "
                f"blocks that no tensor uses, beside {format_size(tensors)} of tensors.",
                "`%memfree` returns the blocks that are wholly free. If much stays, restart with "
                "`os.environ['PYTORCH_CUDA_ALLOC_CONF'] = 'expandable_segments:True'` before "
                "the import.",
                allocator.cached_bytes,
            )
