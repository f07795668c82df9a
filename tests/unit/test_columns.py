"""The better types of a frame's columns, and the code that gives them."""

import gc
import io
import re
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jupyter_memmagic.heap.columns import cautions, columns_of, conversion, kind_of, reading_option

N = 100_000
AMPLE_S = 60
ROWS = np.arange(N)
CITIES = [f"a fairly long name of city {n % 10}" for n in range(N)]


def ending(values, last, dtype=None):
    """The odd value comes last, where a sample would miss it."""
    return pd.Series([*values, last], dtype=dtype)


def better(frame):
    return [column.better_dtype for column in columns_of(frame, AMPLE_S)]


def converted(frame):
    names = {"df": frame}
    exec(conversion("df", kind_of(frame), columns_of(frame, AMPLE_S)), names)
    return names["df"]


PANDAS = {
    "ages": (lambda: pd.Series(ROWS % 100), "int8"),
    "pixels": (lambda: pd.Series(ROWS % 256), "uint8"),
    "one negative": (lambda: ending(ROWS % 256, -1), "int16"),
    "one huge": (lambda: ending(ROWS % 100, 2**40), None),
    "nullable": (lambda: ending(ROWS % 100, None, "Int64"), "Int8"),
    "arrow integers": (lambda: ending(range(N), None, "int64[pyarrow]"), "int32[pyarrow]"),
    "whole floats": (lambda: pd.Series(ROWS % 1000.0), "int16"),
    "whole floats and a gap": (lambda: ending(ROWS % 100.0, np.nan), "Int8"),
    "whole floats and a half": (lambda: ending(ROWS % 100.0, 0.5), "float32"),
    "whole floats and infinity": (lambda: ending(ROWS % 100.0, np.inf), "float32"),
    "all missing": (lambda: pd.Series(np.full(N, np.nan)), "float32"),
    "too large for float32": (lambda: ending(ROWS / 7, 1e39), None),
    "too small for float32": (lambda: ending(ROWS / 7, 1e-60), None),
    "times as floats": (lambda: pd.Series(1.7e9 + ROWS / 7), None),
    "repeated text": (lambda: ending(CITIES, None), "category"),
    "repeated objects": (lambda: ending(CITIES, np.nan, object), "category"),
    "repeated strings": (lambda: ending(CITIES, None, "string[python]"), "category"),
    "dates as text": (lambda: ending([f"2025-01-{10 + n % 9}" for n in range(N)], None), None),
    "unique text": (lambda: pd.Series([f"name {n}" for n in range(N)]), None),
    "text and a list": (lambda: ending(CITIES, [], object), None),
    "integers as text": (lambda: pd.Series(map(str, range(N))), "int32"),
    "decimals as text": (lambda: ending(map(str, range(N)), "0.5"), "float64"),
    "text with a gap": (lambda: ending(map(str, range(N)), None), "float64"),
    "arrow text with a gap": (lambda: ending(map(str, ROWS / 7), None, "string[pyarrow]"), "float64"),
    "numbers and a word": (lambda: ending(map(str, range(N)), "n/a"), None),
    "postcodes": (lambda: ending(map(str, range(N)), "01234"), None),
    "long identifiers": (lambda: ending(map(str, range(10**17, 10**17 + N)), "0.5"), None),
    "bools": (lambda: ending([True] * N, False, object), "bool"),
    "bools and a gap": (lambda: ending([True] * N, np.nan, object), "boolean"),
    "boxed integers": (lambda: ending(range(N), None, object), "Int32"),
    "boxed giants": (lambda: ending(range(N), 2**70, object), None),
    "boxed floats": (lambda: ending((ROWS / 7).tolist(), 3, object), "float64"),
    "dates": (lambda: pd.Series(pd.date_range("2020", periods=N, freq="s", tz="UTC")), None),
    "categories": (lambda: pd.Series(CITIES, dtype="category"), None),
    "sparse": (lambda: pd.Series(pd.arrays.SparseArray(ROWS % 2)), None),
    "empty": (lambda: pd.Series([], dtype="int64"), None),
}  # fmt: skip
POLARS = {
    "ages": (lambda: pl.Series([*range(100), None]), "Int8"),
    "one huge": (lambda: pl.Series([*range(N), 2**40]), None),
    "whole floats": (lambda: pl.Series([*map(float, range(N)), None]), "Int32"),
    "not a number": (lambda: pl.Series([*map(float, range(N)), np.nan]), "Float32"),
    "too large for float32": (lambda: pl.Series([*(ROWS / 7), 1e39]), None),
    "repeated text": (lambda: pl.Series([*CITIES, None]), "Categorical"),
    "integers as text": (lambda: pl.Series([*map(str, range(N)), None]), "Int32"),
    "numbers and a word": (lambda: pl.Series([*map(str, range(N)), "n/a"]), None),
    "a name that is a pattern": (lambda: pl.Series("^.*$", ROWS), None),
    "lists": (lambda: pl.Series([[1], [2]]), None),
}


@pytest.mark.parametrize(("make", "expected"), PANDAS.values(), ids=PANDAS)
def test_a_pandas_type_holds_every_value(make, expected):
    series = make()
    assert better(series) == better(series.to_frame()) == [expected]
    if expected:
        after = converted(series)
        assert str(after.dtype) == expected and after.isna().equals(series.isna())
        kind = object if expected == "category" else float
        was, now = (one.dropna().astype(kind).tolist() for one in (series, after))
        assert np.allclose(now, was, 1e-7, 0) if expected == "float32" else now == was


@pytest.mark.parametrize(("make", "expected"), POLARS.values(), ids=POLARS)
def test_a_polars_type_holds_every_value(make, expected):
    series = make()
    assert better(series) == [expected]
    if expected:
        after = converted(series)
        assert str(after.dtype).startswith(expected)
        assert after.cast(series.dtype).equals(series)


def held_bytes():
    gc.collect()
    return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()


def labelled(labels):
    """One block, of which the second column must stay as it is."""
    frame = pd.DataFrame(np.stack([ROWS % 100, ROWS * 2**40, ROWS % 999, ROWS % 3], axis=1))
    return frame.set_axis(labels, axis=1)


def uneven(factors, dtype):
    chosen = np.random.default_rng(0).choice(factors, 450)
    return pd.DataFrame((np.arange(2000)[:, None] % 9 * chosen).astype(dtype))


FRAMES = {
    "mixed": lambda: pd.DataFrame({"city": [c + "." for c in CITIES], "age": ROWS % 100, "x": ROWS / 7}),
    "own texts": lambda: pd.DataFrame({"a": [f"user {n % 5000}" for n in range(N)]}, dtype=object),
    "shared texts": lambda: pd.DataFrame({"a": ["north", "south"] * N}, dtype=object),
    "many texts": lambda: pd.DataFrame({"a": [f"customer {n % 20_000}" for n in range(4 * N)]}),
    "one block": lambda: labelled(["a", "b'\n\"", "c'\n\"", "d"]),
    "namesakes": lambda: labelled(["a", "a", "b", "b"]),
    "some namesakes": lambda: labelled(["a", "a", "b", "c"]),
    "odd labels": lambda: labelled([0, 1.5, pd.Timestamp("2020"), b"x"]),
    "dates as labels": lambda: labelled(pd.date_range("2020", periods=4)),
    "two levels": lambda: labelled(pd.MultiIndex.from_product([["a", "b"], [1, 2]])),
    "wide and alike": lambda: pd.DataFrame(np.random.default_rng(0).random((100, 5000))),
    "wide and mixed": lambda: pd.DataFrame(np.arange(2000)[:, None] % 9 * np.tile([1, 999, 2**40], 100)),
    "wide and uneven": lambda: uneven([1, 30, 999, 2**40], "int64"),
    "wide and uneven floats": lambda: uneven([1, 999, 0.37], "float64"),
}  # fmt: skip


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_the_code_saves_what_it_promises(make):
    converted(make().head(50))  # Whatever pandas loads on first use is not the frame's.
    columns = columns_of(make(), AMPLE_S)
    code = conversion("df", "pandas", columns)
    tracemalloc.start()
    try:
        names = {"df": make()}
        before = held_bytes()
        exec(code, names)
        saved = before - held_bytes()
    finally:
        tracemalloc.stop()
    assert saved == pytest.approx(sum(column.saving_bytes for column in columns), rel=0.2)
    assert list(map(str, names["df"].dtypes)) == [c.better_dtype or c.dtype for c in columns]
    assert len(code) < 500


@pytest.mark.parametrize("library", [pd, pl])
def test_the_option_for_reading_gives_the_same_types(library):
    text = "city,age,x,count\n" + "".join(f"town {n % 3},{n % 9},{n / 7},2.0\n" for n in range(999))
    frame = library.read_csv(io.StringIO(text))
    option = reading_option(kind_of(frame), columns_of(frame, AMPLE_S))
    names = {"read": library.read_csv, "file": io.StringIO(text), "polars": pl}
    read = eval(f"read(file, {option})", names)
    assert list(map(str, read.dtypes))[:3] == list(map(str, converted(frame).dtypes))[:3]


@pytest.mark.skipif(not hasattr(pl.DataFrame, "_to_metadata"), reason="Older Polars has none")
def test_a_constant_polars_column_is_not_written_out():
    frame = pl.DataFrame({"a": ROWS % 9}).with_columns(b=pl.lit(1.0))
    assert [(c.bytes, c.better_dtype) for c in columns_of(frame, AMPLE_S)] == [
        (8 * N, "Int8"),
        (0, None),
    ]


def test_it_says_how_results_can_change():
    columns = columns_of(pd.DataFrame({"age": ROWS % 100, "x": ROWS / 7}), AMPLE_S)
    assert [column.lossy for column in columns] == [False, True]
    digits, overflow = cautions("pandas", columns)
    assert "7 digits" in digits and "-128 to 127" in overflow
    assert cautions("pandas", [columns[0], columns[1].unchanged()]) == [overflow]


@pytest.mark.parametrize(
    "series",
    [
        pd.Series([100, 1]),
        pd.Series([100, np.nan]),
        pd.Series([100, None], dtype="int64[pyarrow]"),
        pl.Series([100, None]),
    ],
    ids=["plain", "with a gap", "arrow", "polars"],
)
def test_the_advice_against_overflow_works(series):
    (caution,) = cautions(kind_of(series), columns_of(series, AMPLE_S))
    wide = eval("narrow" + re.search("`(.*)`", caution)[1], {"narrow": converted(series)})
    assert (wide * wide)[0] == 10_000


def test_integers_can_be_left_32_bits_for_arithmetic():
    frame = pd.DataFrame(
        {"a": ROWS % 256, "b": ending(ROWS[1:] % 99.0, np.nan), "c": ROWS.astype("i4") % 9}
    )
    columns = columns_of(frame, AMPLE_S, narrowest=False)
    assert [(c.better_dtype, c.better_bytes / N) for c in columns] == [
        ("int32", 4),
        ("Int32", 5),
        (None, 4),
    ]


def test_a_category_column_has_its_dtype_and_size():
    series = pd.Series(CITIES, dtype="category")
    (column,) = columns_of(series.to_frame(), AMPLE_S)
    assert column.dtype == "category"
    assert column.bytes == pytest.approx(series.memory_usage(index=False, deep=True), rel=0.02)


def test_what_was_not_read_gets_no_type():
    (column,) = columns_of(pd.Series(ROWS % 100), 0)
    assert (column.bytes, column.better_dtype, column.checked) == (8 * N, None, False)


def test_no_code_of_the_users_runs():
    calls = []

    def spy(result):
        return lambda *arguments: calls.append(result) or result

    class Word(str):
        __hash__, __eq__, __repr__, __sizeof__, __len__ = map(spy, (1, False, "word", 1, 1))

    class Frame(pd.DataFrame):
        def __getattribute__(self, name):
            calls.append(name)
            return super().__getattribute__(name)

    frame = Frame({"a": pd.Series([Word("x")] * 99, dtype=object), "b": range(99)})
    frame.columns = pd.Index([Word("a"), Word("b")], dtype=object)
    calls.clear()
    assert (better(frame), calls) == ([None, "int8"], [])


def test_it_copies_no_large_data():
    frame = pd.DataFrame({"x": np.arange(40 * N) / 7, "n": np.arange(40 * N)})
    tracemalloc.start()
    try:
        assert better(frame) == ["float32", "int32"]
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
