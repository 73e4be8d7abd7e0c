"""Column types, missing rows, new rows and limits."""

import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning, LimitError
from ordstat.system import limits
from tests.support import assert_close, assert_identical, assert_same_table, flat

FORMULA = "y ~ x + k + factor(m) + g + b"
ARROW_TEXT = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))


@pytest.fixture
def data(data):
    rows = np.arange(len(data))
    return data.assign(k=rows % 7, m=rows % 3, b=data.z > 0)


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        *(("x", t) for t in ("Float64", "double[pyarrow]", object, "Sparse[float]")),
        *(
            (name, t)
            for name in ("k", "m", "y")
            for t in ("Int64", "UInt8", "int16[pyarrow]", "float32", object)
        ),
        ("m", "category"),
        ("y", "category"),
        *(
            ("g", t)
            for t in (object, "string", "string[python]", "category", ARROW_TEXT)
        ),
        ("g", pd.ArrowDtype(pa.string())),
        ("g", pd.CategoricalDtype(["a", "unused", "b", "c"], ordered=True)),
        *(("b", t) for t in ("boolean", "bool[pyarrow]", object, "category")),
    ],
    ids=str,
)
def test_every_dtype_fits_alike_with_a_missing_value(column, dtype, data):
    expected = ordstat.fit(FORMULA, data.iloc[1:])
    typed = data.astype({column: object})
    typed.loc[0, column] = None
    if dtype is ARROW_TEXT:
        typed[column] = pd.arrays.ArrowExtensionArray(
            pa.array(typed[column].astype("category"))
        )
    else:
        typed = typed.astype({column: dtype})
    if dtype is object:
        typed.loc[0, column] = pd.NA
    fit = ordstat.fit(FORMULA, typed)
    assert_same_table(fit.params, expected.params)
    assert_close(fit.predict_proba(data), expected.predict_proba(data))
    assert_close(expected.predict_proba(typed)[1:], expected.predict_proba(data)[1:])


def test_decimals_are_numbers(data):
    exact = data.assign(x=[decimal.Decimal(v) for v in data.x])
    assert_close(ordstat.fit("y ~ x", exact).params, ordstat.fit("y ~ x", data).params)


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.to_dict("list"),
        lambda d: {name: d[name].to_numpy() for name in d},
        lambda d: d.to_dict("records"),
        lambda d: pl.DataFrame(d.to_dict("list")),
        lambda d: pl.DataFrame(d.to_dict("list")).lazy(),
        pa.Table.from_pandas,
    ],
)
def test_other_kinds_of_table(convert, data):
    data.loc[3, "x"] = np.nan
    fit, expected = ordstat.fit(FORMULA, convert(data)), ordstat.fit(FORMULA, data)
    assert_same_table(fit.params, expected.params)
    assert_same_table(
        fit.predict(convert(data)),
        expected.predict(data),
        missing=dict.fromkeys(
            ["lower", "upper", "n_ranks", "probability"], "index == 3"
        ),
    )


def test_a_polars_enum_gives_the_order_of_ranks(data):
    order = ["z", "m", "a", "q"]
    ranks = pl.Series([order[rank - 1] for rank in data.y], dtype=pl.Enum(order))
    assert (
        ordstat.fit("y ~ x", pl.DataFrame({"y": ranks, "x": list(data.x)})).levels
        == order
    )


def test_transforms_learn_only_from_complete_rows(data):
    holed = data.copy()
    holed.loc[data.x.nlargest(10).index, "y"] = np.nan
    holed.loc[data.x.nsmallest(5).index, "z"] = np.nan
    formula = "y ~ ns(x, 3) + scale(z) + I(z > 0)"
    fit = ordstat.fit(formula, holed)
    assert_close(fit.params, ordstat.fit(formula, holed.dropna()).params)
    assert "285 (15 dropped for missing values)" in flat(fit.summary())


def test_prediction_keeps_every_row_and_its_label(data):
    fit = ordstat.fit("y ~ ns(x, 2) + g", data)
    new = pd.DataFrame(
        {"g": ["c", None, "a", "a"], "x": [0, 1, None, 99]}, index=list("qrsq")
    )
    for result in (
        fit.predict(new, extrapolate=True),
        fit.predict_proba(new, extrapolate=True),
    ):
        assert list(result.index) == list("qrsq")
        assert list(result.isna().all(axis=1)) == [False, True, True, False]
    assert fit.predict(new[:0]).shape == (0, 4)
    assert fit.predict({"g": "a", "x": None}).isna().all(axis=None)
    assert_identical(fit.predict(data.iloc[7]), fit.predict(data.iloc[[7]]))


def test_new_categories_are_matched_by_label(data):
    data["g"] = pd.Categorical(data.g, ["c", "a", "b"], ordered=True)
    fit = ordstat.fit("y ~ as.numeric(g) + I(g > 'c')", data)
    new = data.assign(g=data.g.cat.reorder_categories(["b", "a", "c"]))
    assert_identical(fit.predict_proba(new), fit.predict_proba(data))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"g": "bb"}, 'g has "bb" in 300 rows.*Did you mean "b"'),
        ({"m": 9}, "m has 9"),
        ({"x": "1.5"}, 'x held numbers.*"1.5"'),
        ({"g": 1}, "g held text"),
        ({"x": np.inf}, "x is infinite"),
    ],
)
def test_bad_new_rows(change, words, data):
    with pytest.raises(DataError, match=words):
        ordstat.fit(FORMULA, data).predict(data.assign(**change))


def test_a_missing_column_in_new_rows_is_named(data):
    with pytest.raises(DataError, match='no column "x". Did you mean "x1"'):
        ordstat.fit("y ~ x", data).predict(data.rename(columns={"x": "x1"}))


DAYS = pd.date_range("2020-01-01", periods=300)


@pytest.mark.parametrize(
    "values",
    [
        DAYS,
        DAYS.tz_localize("UTC"),
        DAYS - DAYS[0],
        DAYS.to_period("M"),
        [datetime.date(2020, 1, 1 + i % 20) for i in range(300)],
        pd.array(DAYS, dtype="timestamp[ns][pyarrow]"),
    ],
)
def test_dates_are_refused_by_name(values, data):
    with pytest.raises(DataError, match="when holds dates"):
        ordstat.fit("y ~ x + when", data.assign(when=values))


def test_a_number_taken_from_a_date_is_fine(data):
    fit = ordstat.fit("y ~ when.dt.month", data.assign(when=DAYS))
    assert_close(fit.params, ordstat.fit("y ~ m", data.assign(m=DAYS.month)).params)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda d: d[:0], "no rows"),
        (lambda d: d.assign(x=np.nan), "No rows are left.*x in 300"),
        (lambda d: d[d.y == 2], "only one rank, 2"),
        (
            lambda d: d.assign(x=d.x.where(d.index != 4, -np.inf)),
            "x is infinite in the row at index 4",
        ),
        (
            lambda d: d.assign(y=d.y.astype(float).where(d.index != 4, np.inf)),
            "y is infinite",
        ),
        (
            lambda d: d.assign(x=[*d.x[:-1], "n/a"]),
            'x mixes numbers with values such as "n/a".*299',
        ),
        (lambda d: d.assign(x=d.x + 1j), "x holds values"),
        (lambda d: pd.concat([d, d.x], axis=1), '2 columns named "x"'),
        (lambda d: d.to_numpy(), "named columns"),
        (lambda d: {"y": [1, 2], "x": [1]}, "differ in length"),
    ],
)
def test_bad_data(spoil, words, data):
    with pytest.raises(DataError, match=words):
        ordstat.fit("y ~ x", spoil(data))


def test_numbers_stored_as_text_are_pointed_out(data):
    data["age"] = [*(str(20 + i % 12) for i in range(280)), *["n/a"] * 20]
    with pytest.warns(DataWarning, match='numbers stored as text, beside "n/a"'):
        ordstat.fit("y ~ age", data)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("id", "id has 60,000 levels.*identifier"),
        ("factor(row)", r"factor\(row\) has 60,000 levels"),
        ("factor(row %% 5000)", "a factor may have 1,000"),
        ("factor(row %% 900) * factor(row %% 901)", "the limit is 5,000"),
    ],
)
def test_a_huge_design_is_refused_before_it_is_built(right, words):
    rows = np.arange(60_000)
    data = pd.DataFrame({"y": rows % 3, "row": rows, "id": [f"p{i}" for i in rows]})
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match=words):
            ordstat.fit(f"y ~ {right}", data)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_design_beyond_memory_is_refused(monkeypatch):
    assert limits.memory_limit() > 1e8
    monkeypatch.setattr(limits, "memory_limit", lambda: 1e8)
    rows = np.arange(50_000)
    data = {"y": rows % 3, "k": rows % 500}
    with pytest.raises(LimitError, match="50,000 rows and 499 columns"):
        ordstat.fit("y ~ C(k, Helmert)", data)
    with pytest.raises(
        LimitError, match="dummies written out.*50,000 rows and 499 col"
    ):
        ordstat.fit("y ~ factor(k)", data, "all_threshold")


def test_dates_stored_as_text_are_pointed_out(data):
    with pytest.warns(DataWarning, match="dates stored as text"):
        ordstat.fit(
            "y ~ day", data.assign(day=[f"2024-01-{10 + i % 12}" for i in range(300)])
        )


def test_an_identifier_is_refused_under_weights_too(data):
    with pytest.raises(LimitError, match="identifier"):
        ordstat.fit(
            "y ~ id",
            data.assign(id=data.index.astype(str), n=9),
            weights=ordstat.Counts("n"),
        )


def test_long_codes_are_never_merged(data):
    with pytest.raises(DataError, match="too long to tell apart"):
        ordstat.fit("y ~ factor(k)", data.assign(k=data.k + 10**17))
