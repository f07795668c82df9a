"""Names of the figures, as they appear in readings, timelines and journals."""

# Bytes by the name of a figure.
Sizes = dict[str, int]

HOST = "host"
COMMITTED = "committed"
SWAP = "swap"
CHILDREN = "children"
SHM = "shm"
LIMIT_USED = "limit_used"
# The whole machine's, on Windows and macOS.
SYSTEM_COMMITTED = "system_committed"
SYSTEM_SWAP = "system_swap"

# Parts of a GPU's memory. A framework's name is the part that its tensors occupy.
DEVICE = "device"
PROCESS = "process"
# The host's RAM that a GPU has taken: for this kernel, and for everyone.
SHARED = "shared"
DEVICE_SHARED = "device_shared"
_DRIVERS_PARTS = (DEVICE, PROCESS, SHARED, DEVICE_SHARED)
# How the names of this kernel's own figures end.
OURS = (f"|{PROCESS}", f"|{SHARED}")


def gpu_figure(gpu: str, part: str) -> str:
    return f"gpu|{gpu}|{part}"


def shared_with_gpus(sizes: Sizes) -> int:
    """The RAM that GPUs hold for the kernel. Some of it may be in the kernel's own figure too."""
    return sum(size for figure, size in sizes.items() if figure.endswith(f"|{SHARED}"))


def reserved_part(framework: str) -> str:
    """The part for all that a framework took from the driver: tensors and cache."""
    return f"{framework}.reserved"


def split_gpu_figure(figure: str) -> tuple[str, str] | None:
    """The GPU and the part, or None for a figure of the host."""
    pieces = figure.split("|")
    return (pieces[1], pieces[2]) if len(pieces) == 3 else None


def is_tensors(figure: str) -> bool:
    """Whether a figure is what one framework's tensors occupy on one GPU."""
    on_gpu = split_gpu_figure(figure)
    return on_gpu is not None and on_gpu[1] not in _DRIVERS_PARTS and "." not in on_gpu[1]
