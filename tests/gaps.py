"""The cells of results that are empty by design, to pass as ``missing=``."""

WITHHELD_TESTS = dict.fromkeys(["statistic", "p_value", "conf_low", "conf_high"], True)
"""The gaps in the estimates of a fit whose slopes a penalty has biased."""
UNTESTED_SIZE = dict.fromkeys(
    ["conf_low", "conf_high", "p_wilcoxon", "p_corrected", "p_adjusted"],
    "metric == 'mean_size'",
)
"""The gaps in a comparison's tests."""
JOINT_TEST_GAPS = dict.fromkeys(
    ["estimate", "std_error", "conf_low", "conf_high", "df_denominator"], "index == 2"
)
"""The gaps in a Wald test of two contrasts, whose third row tests them jointly."""
_SPLINE_TEST = "label.str.contains('overall test|nonlinearity')"
TABLE_GAPS = {
    **dict.fromkeys(
        ["std_error", "conf_low", "conf_high"], f"term.isna() or {_SPLINE_TEST}"
    ),
    "estimate": _SPLINE_TEST,
    "p_value": "part == 'random' or term.isna()",
}
"""The gaps in a journal table. Statistics of fit and reference levels have no term."""


def glance_gaps(
    *, is_robust=False, is_sampled=False, is_biased=False, has_likelihood=True
):
    """A fit has a likelihood-ratio test or a Wald test, and with a penalty neither."""
    is_robust = is_robust or is_sampled
    lacks_tests = is_biased or not has_likelihood
    gaps = dict.fromkeys(["n_params", "log_likelihood"], not has_likelihood)
    gaps |= dict.fromkeys(["aic", "bic"], is_sampled or not has_likelihood)
    for figure in ("statistic", "df", "p_value"):
        gaps[f"lr_{figure}"] = lacks_tests or is_robust
        gaps[f"wald_{figure}"] = lacks_tests or not is_robust
    return gaps | dict.fromkeys(
        ["r2_mcfadden", "r2_cox_snell", "r2_nagelkerke"], lacks_tests
    )
