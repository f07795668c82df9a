"""Names of the figures, as they appear in readings, timelines and journals."""

HOST = "host"
COMMITTED = "committed"
SWAP = "swap"
CHILDREN = "children"
SHM = "shm"
LIMIT_USED = "limit_used"

# Parts of a GPU's memory. A framework's name is the part that its tensors occupy.
DEVICE = "device"
PROCESS = "process"


def gpu_figure(gpu: str, part: str) -> str:
    return f"gpu|{gpu}|{part}"


def reserved_part(framework: str) -> str:
    """The part for all that a framework took from the driver: tensors and cache."""
    return f"{framework}.reserved"


def split_gpu_figure(figure: str) -> tuple[str, str] | None:
    """The GPU and the part, or None for a figure of the host."""
    pieces = figure.split("|")
    return (pieces[1], pieces[2]) if len(pieces) == 3 else None
