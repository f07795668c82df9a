"""The state of the stand-in driver. Tests import this, and so do the kernels that they start."""

import json
import os
import subprocess
from pathlib import Path

MIB = 2**20
UUIDS = ["GPU-" + "-".join(letter * n for n in (8, 4, 4, 4, 12)) for letter in "abc"]
NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED, GPU_IS_LOST, VERSION_MISMATCH = 3, 4, 9, 15, 18
NOT_AVAILABLE = -1


def card(number, **changes):
    """Sizes are in MiB. `processes` holds (pid, MiB) or (pid, MiB, "graphics")."""
    return {
        "uuid": UUIDS[number],
        "name": ["NVIDIA GeForce RTX 2070", "NVIDIA A100", "MIG 1g.5gb"][number],
        "total": 8192 * (number + 1),
        "reserved": 300,
        "base": 8,
        "open_error": 0,
        "memory_error": 0,
        "list_error": 0,
        "parent": -1,
        "hangs": 0,
        "processes": [],
        **changes,
    }


class Driver:
    def __init__(self, directory=None):
        self.directory = Path(directory or Path(os.environ["NVML_STAND_IN_STATE"]).parent)

    def build(self, *flags):
        here = Path(__file__).parent
        for source, library in (("nvml", "libnvidia-ml.so.1"), ("cuda", "libcuda.so.1")):
            output = ["-o", self.directory / library, f"-Wl,-soname,{library}"]
            command = ["cc", "-shared", "-fPIC", *flags, here / f"{source}_stand_in.c", *output]
            subprocess.run(command, check=True)
        return self

    @property
    def env(self):
        return {
            "LD_LIBRARY_PATH": str(self.directory),
            "NVML_STAND_IN_STATE": str(self.directory / "state"),
            "PYTHONPATH": str(Path(__file__).parent),
        }

    def install(self, *cards, init_error=0):
        lines = [f"init {init_error}"]
        for number, one in enumerate(cards):
            used = one["base"] + sum(
                {pid: max(0, size) for pid, size, *_ in one["processes"]}.values()
            )
            sizes = [size * MIB for size in (one["total"], one["reserved"], used)]
            flags = [
                one[key] for key in ("open_error", "memory_error", "list_error", "parent", "hangs")
            ]
            lines.append(f'gpu {one["uuid"]} "{one["name"]}" {" ".join(map(str, sizes + flags))}')
            for pid, size, *graphics in one["processes"]:
                size = 2**64 - 1 if size == NOT_AVAILABLE else size * MIB
                lines.append(f"process {number} {pid} {size} {len(graphics)}")
        (self.directory / "cards.json").write_text(json.dumps(cards))
        (self.directory / "next").write_text("\n".join(lines) + "\n")
        os.replace(self.directory / "next", self.directory / "state")
        return self

    def change(self, number, **changes):
        cards = json.loads((self.directory / "cards.json").read_text())
        cards[number].update(changes)
        self.install(*cards)

    def use(self, number, size):
        """Have the calling process hold this much of a card."""
        others = json.loads((self.directory / "cards.json").read_text())[number]["processes"]
        others = [process for process in others if process[0] != os.getpid()]
        self.change(number, processes=[*others, (os.getpid(), size)])
