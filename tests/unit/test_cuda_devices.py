import pytest

from jupyter_memmagic.probes.cuda_devices import guess_uuid

SAME = [{"index": i, "uuid": uuid, "name": "A100"} for i, uuid in enumerate(["GPU-aa", "GPU-ab"])]
MIXED = [SAME[0], {**SAME[1], "name": "T4"}]


@pytest.mark.parametrize(
    ("visible", "cards", "order", "expected"),
    [
        (None, SAME, None, ["GPU-aa", "GPU-ab"]),
        ("1, 0", SAME, None, ["GPU-ab", "GPU-aa"]),
        ("", SAME, None, [None, None]),
        ("0,0", SAME, None, [None, None]),
        ("1,-1,0", SAME, None, ["GPU-ab", None]),
        ("GPU-ab,GPU-aa", MIXED, None, ["GPU-ab", "GPU-aa"]),
        ("GPU-a", SAME, None, [None, None]),
        (None, MIXED, None, [None, None]),
        ("1", MIXED, "PCI_BUS_ID", ["GPU-ab", None]),
    ],
)
def test_guess(visible, cards, order, expected):
    env = {"CUDA_VISIBLE_DEVICES": visible, "CUDA_DEVICE_ORDER": order}
    env = {name: value for name, value in env.items() if value is not None}
    assert [guess_uuid(ordinal, cards, env) for ordinal in (0, 1)] == expected
