"""Puts an error, its cause and its fixes into words."""

from collections.abc import Iterator

from jupyter_memmagic.diagnosis.oom import forms
from jupyter_memmagic.diagnosis.oom.cause import (
    Scene,
    Space,
    find_cause,
    find_pile,
    gpu_space,
    host_space,
    is_on,
)
from jupyter_memmagic.diagnosis.oom.reading import Message
from jupyter_memmagic.records.census import Part
from jupyter_memmagic.records.failure import Explanation
from jupyter_memmagic.records.holdings import list_holders
from jupyter_memmagic.records.units import GIB, MIB, format_size

_NAMES = {"torch": "PyTorch", "tensorflow": "TensorFlow", "jax": "JAX", "numpy": "NumPy"}
_NAMES |= {"cupy": "CuPy", "cudf": "cuDF", "pyarrow": "Arrow", "torch-directml": "DirectML"}
_NAMES |= {"keras": "Keras", "python": "Python"}
_FRAMEWORKS = ("torch", "torch-directml", "tensorflow", "keras", "jax")
_PINNED_BYTES = 16 * MIB


def explain(message: Message, scene: Scene) -> Explanation:
    device = message.device
    if device is None and scene.trace:
        device = forms.GPU if any(gpu.allocators for gpu in scene.trace.gpus) else forms.HOST
    space = gpu_space(message, scene) if device == forms.GPU else host_space(scene, device)
    pile = find_pile(scene, device, space)
    cause = find_cause(message, space, pile)
    pinned = sum(root.bytes for root in scene.census.roots.values() if root.role == "traceback")
    sentences = [_opening(message, device), *_evidence(cause, message, space, pile)]
    if cause not in ("huge-request", forms.SHARED_MEMORY):
        sentences += _largest(scene, device)
    fixes = list(_fixes(cause, message, device, pile, scene))[:3]
    if pinned >= _PINNED_BYTES:
        sentences.append(
            f"The failed cell's traceback still holds {format_size(pinned)}, so a retry would "
            "start with less room and fail too."
        )
        fixes = ["Run `%memfree` before you try again.", *fixes[:2]]
    return Explanation(
        library=message.library,
        device=device,
        requested_bytes=message.requested,
        summary=" ".join(sentences),
        advice="\n".join(f"{number}. {fix}" for number, fix in enumerate(fixes, 1)),
        cause=cause,
        certain=message.certain,
        execution_count=message.execution_count,
        line=message.line,
        layer=message.layer,
        innermost=message.innermost,
    )


def _opening(message: Message, device: str | None) -> str:
    library = _NAMES.get(message.library, message.library)
    place = {forms.GPU: "GPU memory", forms.HOST: "RAM", None: "memory"}[device]
    place = {forms.SHARED_MEMORY: "shared memory", forms.PAGING_FILE: "committed memory"}.get(
        message.kind or "", place
    )
    if message.kind == forms.KILLED:
        text = "A worker process was killed, possibly because RAM ran out"
    else:
        text = f"{library} {'' if message.certain else 'possibly '}ran out of {place}"
    shape = " × ".join(f"{n:,}" for n in message.shape or ())
    what = " ".join(filter(None, [shape, message.dtype]))
    if message.requested is not None:
        text += f" asking for {format_size(message.requested)}" + (f" ({what})" if what else "")
    elif what:
        text += f" asking for a {what} tensor"
    if message.layer:
        text += f" in layer `{message.layer}`"
    if message.innermost:
        text += f" at {message.innermost.place}"
    where = [
        message.line and f"line {message.line}",
        message.execution_count and f"cell {message.execution_count}",
    ]
    if any(where):
        text += ", run from " + " of ".join(part for part in where if isinstance(part, str))
    return text + "."


def _evidence(
    cause: str | None, message: Message, space: Space, pile: Part | None
) -> Iterator[str]:
    capacity = "" if space.capacity is None else format_size(space.capacity)
    if cause == "huge-request":
        whole = f": {space.name} has {capacity} in all" if capacity else ""
        yield f"This one request is too large{whole}."
    elif cause == "leak" and pile:
        items = f" in {pile.length:,} items" if pile.length else " in an autograd graph"
        yield f"`{pile.name}` has piled up {format_size(pile.bytes)}{items}, of {capacity} in all."
    elif cause == "other-process":
        yield f"Other programs hold about {format_size(space.others)} of its {capacity}."
    elif cause == "fragmentation":
        yield f"{format_size(space.cached or 0)} is cached but unused, in pieces too small for it."
    elif cause == "full":
        tensors = f", {format_size(space.tensors)} of it with tensors" if space.tensors else ""
        yield f"The {capacity} of {space.name} had too little left{tensors}."
    elif cause == forms.SHARED_MEMORY:
        yield "Workers pass batches through /dev/shm, which a container limits to 64 MB by default."
    elif cause == forms.PAGING_FILE:
        yield "All of RAM and the paging file is promised; each worker loads its own libraries."
    elif not message.certain:
        yield "This message has other causes too, such as mismatched library versions or a bug."
    elif capacity:
        yield f"{format_size(space.free or 0)} of {capacity} is free now."
    elif message.requested is not None and message.requested < GIB // 2:
        beside = "a card" if message.device == forms.GPU else "the whole"
        yield f"That is small beside {beside}, so the rest of the step had filled it."


def _largest(scene: Scene, device: str | None) -> Iterator[str]:
    holders = [h for h in list_holders(scene.census, {}) if is_on(device, h.device)]
    named = [f"`{h.name}` {format_size(h.bytes)}" for h in holders[:3] if h.bytes >= _PINNED_BYTES]
    if named:
        yield f"The largest holders: {', '.join(named)}."


def _fixes(
    cause: str | None, message: Message, device: str | None, pile: Part | None, scene: Scene
) -> Iterator[str]:
    trains = message.library in _FRAMEWORKS
    if cause == forms.SHARED_MEMORY:
        yield "Use fewer workers or smaller batches; `num_workers=0` needs no shared memory."
        yield "Give the container more, as with `docker run --shm-size=8g`."
        return
    if cause == forms.PAGING_FILE or message.kind == forms.KILLED:
        yield "Use fewer workers, or `num_workers=0`, which also shows a worker's real error."
        windows = "Enlarge the paging file, under System, Advanced system settings, Performance."
        yield windows if cause == forms.PAGING_FILE else "Watch the workers' RAM with `%memwatch`."
        return
    if cause == "huge-request":
        yield "Check the shape: a size like this often comes from broadcasting or a wrong join."
        yield "Process it in batches or chunks, or use a sparse type if it is mostly zeros."
        return
    if cause == "leak" and pile:
        value = "`.item()` or `.detach()`" if pile.graph_nodes else "a summary of each step"
        yield f"Keep less in `{pile.name}`: store {value}. `del` frees what is there."
    elif cause == "other-process":
        yield "Shut down notebooks and programs that you are done with; see `%memwatch`."
    elif cause == "fragmentation":
        yield "Restart with `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` set."
    if trains:
        sizing = f" `{scene.fit_line or '%memfit model x'}` finds the largest that fits."
        yield "Lower the batch size." + sizing * (device != forms.HOST)
    if trains and device != forms.HOST:
        is_torch = message.library.startswith("torch")
        mixed = (
            "`torch.autocast`"
            if is_torch
            else "`keras.mixed_precision.set_global_policy('mixed_float16')`"
        )
        yield "Use mixed precision" + (
            ", as bfloat16." if message.library == "jax" else f": {mixed}."
        )
    elif message.library == "pandas":
        yield "Read less at once: `pd.read_csv(..., usecols=[...], chunksize=100_000)`."
    elif not trains:
        yield "Work in chunks, or in a smaller dtype such as float32."
    yield "See with `%memwho` what you can delete."
