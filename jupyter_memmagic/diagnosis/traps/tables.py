"""pandas, Polars and xarray."""

from jupyter_memmagic.diagnosis.traps.trap import ARITHMETIC, INDEXING, Trap, of

TRAPS = (
    Trap(
        of("pandas polars", "get_dummies to_dummies"),
        "makes a column for every value",
        "Use `pd.get_dummies(..., sparse=True)`, `MultiLabelBinarizer(sparse_output=True)` if a "
        "row has several labels, or `astype('category')` and its codes.",
        is_method=True,
    ),
    Trap(
        of("pandas polars", "pivot pivot_table unstack crosstab"),
        "makes a cell for every combination of row and column",
        "Use `groupby` on the original table instead, pass `observed=True` for categories, or "
        "build a sparse matrix: `scipy.sparse.csr_matrix((values, (rows, columns)))`.",
        is_method=True,
    ),
    Trap(
        of("pandas", "groupby"),
        "makes a row for every combination of categories",
        "Pass `observed=True`, which leaves out those that do not occur.",
        option=("observed", "True"),
        given=(("observed", False),),
        is_method=True,
    ),
    Trap(
        of("pandas", "read_json json_normalize read_sql read_sql_query read_excel read_html"),
        "holds every record as Python objects before it makes the frame",
        "Read in pieces with `chunksize=` (for JSON also `lines=True`), or with "
        "`engine='pyarrow'`, "
        "and save the result as Parquet.",
        "passing",
        times=2.5,
    ),
    Trap(
        of("pandas polars pyarrow", "read_csv read_parquet read_table read_feather"),
        "reads the whole file, though the cell keeps only a small part",
        "Read only what you need, with `usecols=` or `columns=` and `filters=`, or in pieces with "
        "`chunksize=`. Polars' `scan_csv` and `scan_parquet` do both for you.",
        "passing",
    ),
    Trap(
        of("pandas", "to_sql to_json to_excel"),
        "converts the whole frame before it writes any of it",
        "Write in chunks: `to_sql(..., chunksize=10_000)`, or slices with `to_json(lines=True, "
        "mode='a')`. Parquet needs the least.",
        times=2,
    ),
    Trap(
        of("pandas polars", "to_dict to_dicts iterrows rows"),
        "makes Python objects of every row",
        "Go through `itertuples()` or `iter_rows()` one row at a time, or work on whole columns.",
        "blown-up",
    ),
    Trap(
        of("pandas", "corr cov"),
        "compares every column with every other",
        "Use `corrwith` for one target, `pairwise=False` in a window, or blocks of columns.",
        "blown-up",
        times=8,
        is_method=True,
    ),
    Trap(
        of("pandas polars", "explode melt unpivot"),
        "repeats the other columns in every new row",
        "Select only the key and that column first, or convert repeated text to the `category` "
        "dtype.",
        "blown-up",
        is_method=True,
    ),
    Trap(
        of("pandas", "resample asfreq reindex from_product"),
        "makes a row for every moment or label in the range",
        "Check the range for outliers, use larger steps, or keep only those that occur: "
        "`groupby(times.dt.floor(...))`.",
        "blown-up",
        times=8,
        is_method=True,
    ),
    Trap(
        of("pandas polars", "apply map_elements map_rows"),
        "makes a Python object or a Series for every row or group",
        "Work on whole columns, with vectorized arithmetic, `np.where`, `.str`, `agg` or "
        "`transform`. To expand lists or dicts, use `pd.DataFrame(column.tolist())`.",
        "blown-up",
        times=6,
        is_method=True,
    ),
    Trap(
        of("pandas", f"{ARITHMETIC} {INDEXING} sub add mul div"),
        "matches rows and columns by their labels, and labels that repeat or differ multiply the "
        "rows or columns",
        "Make the index unique (`reset_index(drop=True)`), name the axis (`df.sub(s, axis=0)`), or "
        "compute on `.to_numpy()`. To select by labels, use `isin`.",
        "blown-up",
        times=10,
    ),
    Trap(
        of("xarray", "concat combine_nested combine_by_coords open_mfdataset merge align"),
        "repeats variables that lack the dimension, and pads coordinates that differ with NaN",
        "Pass `data_vars='minimal', coords='minimal', compat='override'`. If coordinates differ "
        "only by rounding, pass `join='override'`.",
        "blown-up",
        times=2.5,
    ),
    Trap(
        of("xarray", "construct"),
        "writes out every window in full",
        "Use the window's own `mean()` or `sum()` with `bottleneck` or `numbagg` installed, pass a "
        "`stride`, or `.chunk()` the data first.",
        "blown-up",
    ),
    Trap(
        of("xarray", "rolling"),
        "makes several padded copies of the whole array",
        "Install `bottleneck` or `numbagg`, which make no copies. Or split another dimension "
        "first, as in `.chunk({'y': 20})`, so that Dask takes a piece at a time.",
        "blown-up",
    ),
    Trap(
        of("xarray", "to_dataframe stack"),
        "repeats every variable and coordinate for each combination of all dimensions",
        "Select the variables and the range first, and convert those with the same dimensions.",
        "blown-up",
    ),
    Trap(
        of("xarray", "sel isel interp"),
        "takes every combination of the positions that you list",
        "For single points, pass each list as `xr.DataArray(values, dims='points')`.",
        "blown-up",
    ),
    Trap(
        of("xarray", f"{ARITHMETIC} where broadcast"),
        "makes every combination of the dimensions that only one side has",
        "Give matching dimensions the same name (`rename`), select the variables that have them "
        "first, or use `xr.dot` for a weighted sum.",
        "blown-up",
    ),
    Trap(
        of("xarray", "load_dataset load_dataarray load compute"),
        "brings the whole variable into memory, though the cell keeps only a small part",
        "Select with `sel` or `isel` first, or open with `chunks={}` and reduce before "
        "`.compute()`.",
        "passing",
    ),
)
