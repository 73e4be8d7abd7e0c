import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError
from tests.support import assert_close, assert_identical, flat, proportional_odds

FORMULA = "y ~ ns(x, 2) + g"
DATA = proportional_odds(240).assign(
    id=lambda d: d.index % 40, n=lambda d: 1 + d.index % 2
)
INSIDE = (DATA.u > -0.5) & (DATA.g != "c")
CONDITION = "u > -0.5 & g != 'c'"


def numbers(fit):
    return [*fit.tidy().iloc[:, 1:].to_numpy().ravel(), fit.nobs, *fit.score()]


@pytest.mark.parametrize(
    "subset",
    [
        CONDITION,
        "to keep",
        INSIDE,
        INSIDE[::-1],
        INSIDE.to_numpy(),
        list(INSIDE),
        1 * INSIDE,
    ],
)
def test_a_subset_is_a_fit_to_those_rows(subset):
    fit = ordstat.fit(FORMULA, DATA.assign(**{"to keep": INSIDE}), subset=subset)
    filtered = ordstat.fit(FORMULA, DATA[INSIDE])
    assert numbers(fit) == numbers(filtered)
    assert_identical(fit.predict(), filtered.predict())
    assert fit.update(subset=None).nobs == 240


def test_a_function_named_i_counts_only_where_the_subset_calls_it(tmp_path):
    def I(x):  # noqa: E743
        return ~x

    fit = ordstat.fit(FORMULA, DATA, subset=CONDITION)
    assert fit.nobs == INSIDE.sum()
    assert ordstat.fit(FORMULA, DATA, subset="I(u > 0)").nobs == (DATA.u <= 0).sum()
    fit.save(tmp_path / "fit")
    del I
    assert ordstat.load(tmp_path / "fit").nobs == fit.nobs


def test_arrays_are_for_the_whole_table_and_rows_outside_are_not_checked():
    data = DATA.assign(
        y=DATA.y.astype(str).where(INSIDE, "refused"), x=DATA.x.where(INSIDE, np.inf)
    )
    arrays = {
        "weights": DATA.n,
        "sampling_weights": 2 + DATA.z.abs(),
        "cluster": DATA.id,
    }
    given = {name: each.where(INSIDE).to_numpy() for name, each in arrays.items()}
    fit = ordstat.fit(FORMULA, data, subset=INSIDE, levels=list("1234"), **given)
    filtered = ordstat.fit(
        FORMULA, DATA[INSIDE], **{k: v[INSIDE] for k, v in arrays.items()}
    )
    assert_close(numbers(fit), numbers(filtered))
    scheme = ordstat.Holdout(test=(DATA.id < 10).to_numpy())
    tested = ordstat.evaluate(fit, scheme=scheme)
    assert list(tested.predictions.index) == list(DATA.index[INSIDE & (DATA.id < 10)])
    assert tested.tested_fit.nobs == DATA.n[INSIDE & (DATA.id >= 10)].sum()


def test_own_splits_count_the_rows_of_the_whole_table():
    splits = [(np.arange(100), np.arange(100, 240))]
    tested = ordstat.evaluate(
        FORMULA, DATA, subset=CONDITION, scheme=splits
    ).predictions
    assert list(tested.index) == list(DATA.index[INSIDE & (DATA.index >= 100)])


def test_a_missing_value_leaves_a_row_out_and_is_counted():
    data = DATA.assign(u=DATA.u.mask(DATA.index < 5))
    fit = ordstat.fit("y ~ x", data, subset="u > 0")
    assert fit.nobs == (data.u > 0).sum()
    left_out = f"the subset u > 0 leaves out {240 - fit.nobs} rows of the table"
    said = f"{left_out}, 5 of them for a missing value"
    assert said in flat(fit.summary())
    assert "Fitted to the subset u > 0." in flat(ordstat.table(fit))


def test_a_dot_leaves_out_the_subsets_column():
    data = DATA[["y", "x"]].assign(keep=INSIDE)
    assert ordstat.fit("y ~ .", data, subset="keep").params.index[:2].tolist() == [
        "x",
        "1|2",
    ]


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("uu > 0", 'subset "uu > 0".*Did you mean "u"'),
        ("g = 'a'", "arm == 'a'"),
        ("g", 'True or False in each row, not "'),
        ("g == 'A'", "No row is in the subset"),
        (np.arange(240), "True or False in each row, not 2"),
        ([True, False], "each of the 240 rows"),
        (pd.Series(True, range(5, 245)), "index of subset"),
    ],
)
def test_bad_subsets(subset, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.fit(FORMULA, DATA, subset=subset)


def test_a_condition_is_saved_and_applied_to_other_data(tmp_path):
    least = -0.5  # noqa: F841 (the subset names it)
    fit = ordstat.fit(FORMULA, DATA, subset="u > least")
    fit.save(tmp_path / "model")
    assert numbers(ordstat.load(tmp_path / "model", data=DATA)) == numbers(fit)
    assert (
        ordstat.load(tmp_path / "model").update(data=DATA[:100]).nobs
        == (DATA.u[:100] > -0.5).sum()
    )


def test_an_array_is_left_out_with_the_rows(tmp_path):
    fit = ordstat.fit(FORMULA, DATA, subset=INSIDE)
    with pytest.raises(ordstat.OrdstatError, match="subset= was an array"):
        fit.update(data=DATA[:100])
    fit.save(tmp_path / "bare")
    fit.save(tmp_path / "whole", rows=True)
    with pytest.raises(DataError, match="Pass only the rows that are in it"):
        ordstat.load(tmp_path / "bare", data=DATA)
    assert numbers(ordstat.load(tmp_path / "whole")) == numbers(fit)


def test_a_saved_condition_needs_trust_to_call_a_function(tmp_path):
    def is_large(values):
        return values > 0

    ordstat.fit(FORMULA, DATA, subset="is_large(u)").save(tmp_path / "model")
    with pytest.raises(DataError, match="is_large.*trust=True"):
        ordstat.load(tmp_path / "model")


def test_an_update_rereads_only_what_is_typed_anew(tmp_path):
    least = 0
    fit = ordstat.fit("y ~ x", DATA, subset="z > least")
    other = ordstat.fit("y ~ I(x > least)", DATA)
    least = 1  # noqa: F841 (the formulas name it)
    assert fit.update(". ~ . + u").nobs == fit.nobs == (DATA.z > 0).sum()
    assert fit.update(subset="z > least").nobs == (DATA.z > 1).sum()
    both = other.update(subset="z < least")
    assert both.llf == ordstat.fit("y ~ I(x > 0)", DATA[DATA.z < 1]).llf
    with pytest.raises(
        ordstat.OrdstatError, match="least has one value in the formula"
    ):
        both.save(tmp_path / "model")


def test_a_summary_in_a_subset_counts_each_row_by_its_frequency():
    counted = DATA.assign(n=np.where(DATA.u > 0, 4, 1))
    expanded = counted.loc[counted.index.repeat(counted.n)]
    fit = ordstat.fit("y ~ x", counted, weights="n", subset="u > median(u)")
    expected = ordstat.fit("y ~ x", expanded, subset="u > median(u)")
    assert fit.nobs == expected.nobs
    assert_close(fit.params, expected.params, rtol=1e-6)
