"""`duplicate`: the same data is in memory twice."""

from jupyter_memmagic.diagnosis.reasons.scene import Result, Scene
from jupyter_memmagic.diagnosis.remedy import Remedy
from jupyter_memmagic.records.census import Part
from jupyter_memmagic.records.finding import Finding


def duplicate(scene: Scene) -> Finding | None:
    census = scene.case.heap.after
    parts = census.by_name()
    # Of two that the cell made, the later is the copy.
    for result in sorted(scene.results, key=lambda one: -(one.site.node.lineno if one.site else 0)):
        value = result.value
        if (
            value.sample.fingerprint is None
            or value.sample.is_constant
            or not scene.is_worth(value.bytes)
        ):
            continue
        for name, sample in census.samples.items():
            other = parts[name]
            is_same = sample.fingerprint == value.sample.fingerprint and name != value.name
            shape = other.outline.shape if other.outline else ()
            if is_same and shape == value.outline.shape and 2 * other.bytes >= value.bytes:
                summary = (
                    f"{result.opening}. It seems to be a copy of `{name}`: the values that we "
                    "checked are the same."
                )
                return scene.finding(
                    "duplicate", summary, _remedy(scene, result, name, other), result
                )
    return None


def _remedy(scene: Scene, result: Result, name: str, other: Part) -> Remedy:
    copy = result.value
    if copy.outline.library == "torch" and "numpy.ndarray" in other.kinds:
        torch, preamble = scene.program.spell("torch")
        return Remedy(
            "`torch.from_numpy` shares the array's memory instead of copying it. Changing one "
            "then changes the other too.",
            f"{preamble}{copy.name} = {torch}.from_numpy({name})",
            copy.bytes,
            replaces=True,
        )
    advice = f"Unless you need both, use `{name}` itself and make no copy, or `del` one of them."
    # An object may need its attribute, as a data set does its data.
    return Remedy(advice, f"del {name}", other.bytes) if name.isidentifier() else Remedy(advice)
