"""`mostly-empty`: a dense value is nearly all zeros or NaN."""

import ast

from jupyter_memmagic.diagnosis.code import edits
from jupyter_memmagic.diagnosis.code.sites import Site, called_name, receiver
from jupyter_memmagic.diagnosis.reasons.scene import Result, Scene, Value
from jupyter_memmagic.diagnosis.remedy import Remedy
from jupyter_memmagic.records.finding import Finding

_ZEROS, _MISSING = 0.9, 0.75
_DENSE_ONLY = {"numpy", "pandas", "torch"}
_LONG_TABLE = (
    "Do not pivot: work on the original table with `groupby`. Or build a sparse matrix from its "
    "category codes: `scipy.sparse.csr_matrix((values, (rows, columns)))`."
)
_PADDING = (
    "Every row is padded to the longest. Cut long rows (`maxlen`, `max_length`), or pad each "
    "batch only to its own longest row, with a `collate_fn`, `DataCollatorWithPadding` or "
    "`padded_batch`."
)
_ALIGNED = (
    "The pieces have different row or column labels, and the gaps were filled with NaN. Give them "
    "the same index and columns first (`reset_index(drop=True)`), or keep only the shared ones "
    "(`join='inner'`)."
)
_CLASSES = (
    "Keep each class as one number. Keras takes them with `sparse_categorical_crossentropy` or an "
    "`Embedding`, and PyTorch with `CrossEntropyLoss`; or encode one batch at a time."
)
_BY_CALL = {
    **dict.fromkeys(("pivot", "pivot_table", "unstack", "crosstab"), _LONG_TABLE),
    **dict.fromkeys(("pad_sequences", "pad_sequence", "pad"), _PADDING),
    **dict.fromkeys(("concat", "merge", "join", "align", "combine_by_coords"), _ALIGNED),
    **dict.fromkeys(("to_categorical", "one_hot"), _CLASSES),
    **dict.fromkeys(
        ("reindex", "resample", "asfreq"),
        "It has a row for every label or moment in the range. Check the range for outliers, use "
        "larger steps, or keep only those that occur: `groupby(times.dt.floor(...))`.",
    ),
    **dict.fromkeys(
        ("to_xarray", "from_dataframe", "from_series"),
        "Each level of the index became a dimension, with a cell for every combination. Keep the "
        "points along one dimension (`reset_index()` first), or pass `sparse=True`.",
    ),
    "groupby": "Categorical keys give a row for every combination. Pass `observed=True`.",
    "where": "`where` keeps the full shape. Select with `sel`, `isel` or a mask, or `drop=True`.",
    "diag": "Multiply by the vector itself (`weights[:, None] * x`), or use `scipy.sparse.diags`.",
    "split": "`expand=True` makes as many columns as the longest row has. Pass `n=`, or `explode`.",
    "bincount": (
        "It has a bin for every number up to the largest. Use `np.unique(x, return_counts=True)`."
    ),
}
_SPARSE = (
    "Keep it as a sparse matrix (`scipy.sparse.csr_matrix`), which most of scikit-learn takes."
)


def mostly_empty(scene: Scene) -> Finding | None:
    for result in scene.results:
        sample, outline = result.value.sample, result.value.outline
        empty = sample.zeros + sample.missing
        is_empty = empty >= _ZEROS or sample.missing >= _MISSING or sample.is_one_hot
        if (
            not is_empty
            or outline.form == "collection"
            or not scene.is_worth(empty * result.value.bytes)
        ):
            continue
        if any(_is_as_empty(one, result) for one in scene.inputs(result.site)):
            continue  # The place to change it is where that was made.
        remedy = _by_call(scene, result, empty) or _by_value(result)
        if remedy:
            kind = "missing (NaN)" if sample.missing > sample.zeros else "zeros"
            share = "over 99%" if empty > 0.99 else f"about {empty:.0%}"
            return scene.finding(
                "mostly-empty", f"{result.opening}, and {share} of it is {kind}.", remedy, result
            )
    return None


def _is_as_empty(source: Value, result: Result) -> bool:
    if not source.outline.has_every_cell:
        return False
    if source.name == result.value.name:  # The old values have gone, so only their size tells.
        return source.data_bytes >= result.value.bytes
    empty = source.sample.zeros + source.sample.missing
    return source.data_bytes >= 0.8 * result.value.bytes and empty >= _MISSING


def _by_call(scene: Scene, result: Result, empty: float) -> Remedy | None:
    """Return advice for the call that made it. Outer calls are tried first."""
    size, item_bytes = result.value.bytes, result.value.outline.item_bytes or 1
    # A sparse matrix has an index of 4 bytes beside each value.
    saving = size * (1 - (1 - empty) * (item_bytes + 4) / item_bytes)
    for site in filter(None, (result.site, *scene.sites, *scene.program.all_run[:50])):
        for call in site.calls:
            if remedy := _sparse_option(scene, site, call, saving):
                return remedy if site is result.site else remedy._replace(fix=None, saving=None)
            if advice := _BY_CALL.get(called_name(call)):
                return Remedy(advice)
    return None


def _sparse_option(scene: Scene, site: Site, call: ast.Call, saving: float) -> Remedy | None:
    name, owner = called_name(call), receiver(call)
    # Whatever else the statement does with it may need it dense, or make it dense again.
    is_last_step = getattr(site.node, "value", None) is call
    if name in ("toarray", "todense", "to_dense") and owner:
        advice = (
            f"Leave out `.{name}()`. Most of scikit-learn takes a sparse matrix, and so does "
            "`pd.DataFrame.sparse.from_spmatrix`. For what does not, such as `GaussianNB`, convert "
            "a batch at a time."
        )
        fix = edits.replaced(site.node, call, owner)
        works = is_last_step and not _is_needed_dense(scene, site)
        return Remedy(advice, fix, saving, True) if works else Remedy(advice)
    if name == "get_dummies":
        advice = (
            "Store only the ones: pass `sparse=True` and do not use `.values`, or use "
            "`OneHotEncoder`. For a column of many values, `astype('category')` is smaller still."
        )
        fix = edits.with_keyword(site.node, call, "sparse", "True")
        is_pandas = "pandas.get_dummies" in scene.called(call, site)
        return Remedy(advice, fix, saving, True) if is_last_step and is_pandas else Remedy(advice)
    if name in ("eye", "identity") and is_last_step:
        return Remedy("Use `scipy.sparse.identity`, or add to a diagonal with `np.fill_diagonal`.")
    encoders = {"sklearn.OneHotEncoder", "sklearn.LabelBinarizer", "sklearn.MultiLabelBinarizer"}
    if not encoders.isdisjoint(scene.called(call, site)):
        return Remedy(
            "Make the encoder with `sparse_output=True`; scikit-learn's models take that."
        )
    return None


def _is_needed_dense(scene: Scene, site: Site) -> bool:
    """Whether the cell passes this statement's result to a library that needs it dense."""
    return any(
        (scene.program.path(call.func) or "").partition(".")[0] in _DENSE_ONLY
        and any(ast.unparse(argument) in site.targets for argument in call.args)
        for other in scene.program.all_run
        for call in other.calls
    )


def _by_value(result: Result) -> Remedy | None:
    sample, outline = result.value.sample, result.value.outline
    if sample.is_one_hot:
        return Remedy(f"It is one-hot: each row has a single 1. {_CLASSES}")
    # An array that is waiting to be filled is empty too.
    if sample.is_constant or len(outline.shape) != 2:
        return None
    if outline.form == "frame" and sample.missing > sample.zeros:
        return Remedy(
            f"{_ALIGNED} If your data really has so many gaps, keep one row for each value "
            "(`melt`, `dropna`)."
        )
    return Remedy(_SPARSE) if sample.zeros >= _ZEROS else None
