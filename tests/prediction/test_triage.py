import numpy as np
import pytest

import ordstat
from tests.support import assert_close, flat, proportional_odds

FIT = ordstat.fit("y ~ x + z + u", proportional_odds(300, 5))


@pytest.mark.parametrize("held_out", [True, False])
def test_triage_counts_what_the_predictions_show(held_out):
    rule, test = ordstat.FBeta(1.5), proportional_odds(500, 5, seed=1)
    if held_out:
        rows, table = (
            FIT.augment(test, rule).assign(observed=test.y),
            FIT.triage(3, test, rule),
        )
    else:
        rows, table = (
            ordstat.evaluate(FIT, rule=rule).predictions,
            FIT.triage(3, rule=rule),
        )
    passes, likely = rows.observed >= 3, rows[["p_3", "p_4", "p_5"]].sum(axis=1) >= 0.5
    below, above = rows.upper < 3, rows.lower >= 3
    across = ~below & ~above
    expected = [
        (group.sum(), group.mean(), wrong[group].mean())
        for group, wrong in (
            (below, passes),
            (above, ~passes),
            (across, passes != likely),
        )
    ]
    assert_close(table.to_frame().iloc[:, 1:], np.array(expected, dtype=float))
    assert ("held-out" if held_out else "cross-validated") in flat(table)


@pytest.mark.parametrize("bar", [1, 9, "three"])
def test_the_bar_must_be_a_rank_above_the_lowest(bar):
    with pytest.raises(ordstat.OrdstatError, match="2, 3, 4 or 5"):
        FIT.triage(bar)
