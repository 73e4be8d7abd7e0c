"""What works together, and the refusals of features that do not.

`CONFLICTS` lists the features that exclude each other, and `NEEDS` what a feature asks of
the model. The manual's table of combinations is generated from the two.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal, TypeAlias

from ordstat.analysis.specification import Specification
from ordstat.data.frames import is_partitioned, needs_all_rows
from ordstat.errors import (
    DataError,
    FormulaError,
    OptionError,
    OrdstatError,
    UnsupportedError,
    option,
)
from ordstat.formula.interval import is_interval
from ordstat.formula.terms import Formula, is_automatic
from ordstat.inference.variance.after_choice import AFTER_CHOICE, FREE_ALL
from ordstat.models.base import SELECTED, Model, Predictor
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.regressions import Cumulative
from ordstat.models.parametric import HasLikelihood, HasScores, Parametric
from ordstat.models.registry import gives, lacks
from ordstat.notes import Wording

Feature: TypeAlias = Literal[
    # Of the model and its formula
    "firth",
    "learner",
    "no coefficients",
    "no offsets",
    "offset",
    "nominal",
    "scale",
    "random",
    "smooth",
    "penalty",
    "lasso",
    "tuned penalty",
    "unpenalised",
    "auto",
    "chosen predictors",
    "ranges",
    "tuning",
    "guarantee",
    # Of the rows
    "weights",
    "repeated rows",
    "sampling weights",
    "clusters",
    "robust",
    "bootstrap",
    "survey",
    "pooled",
    "tables",
    "imputed",
    "impute",
    "delta",
    "one table",
    "partitions",
    "transitions",
    "missed visits",
    "no rows",
    # What is asked of a fit
    "rows",
    "rows in memory",
    "calibration",
    "saving rows",
    "evaluation",
    "own scores",
    "coefficients",
    "standard errors",
    "covariance",
    "tests",
    "tests of terms",
    "tests of hypotheses",
    "tests of interaction",
    "nominal test",
    "scale test",
    "brant",
    "parallel plot",
    "goodness of fit",
    "log-likelihood",
    "information criteria",
    "residuals",
    "influence",
    "statsmodels",
    "estimator",
    "permutation test",
    "path",
    "treatment effects",
    "importance",
    "power",
]
Features: TypeAlias = Mapping[Feature, str]
"""Each has the words for it in this analysis, such as a term's text, if a message needs them."""
_Refusal: TypeAlias = Callable[[Features], OrdstatError]


def _says(kind: type[OrdstatError], message: str) -> _Refusal:
    return lambda _: kind(message)


def _beside_survey(name: str, remedy: str) -> _Refusal:
    fact = option(name) + " cannot be combined with a survey's design. "
    return _says(OptionError, fact + remedy)


def _not_mixed(what: str, remedy: str) -> _Refusal:
    fact = "A model with random terms has no " + what + ". "
    return _says(UnsupportedError, fact + remedy)


def _not_pooled(
    what: str, remedy: str = "Look at the fits to single tables."
) -> _Refusal:
    fact = f"A fit that is pooled over imputations has no {what}."
    return _says(UnsupportedError, f"{fact} {remedy}")


def _not_partitioned(what: str, instead: str = "") -> _Refusal:
    return lambda _: needs_all_rows(what, instead)


def _not_with_ranges(what: str, remedy: str) -> _Refusal:
    fact = (
        what
        + " needs each row's own rank, so it cannot take a response in interval(). "
    )
    return _says(UnsupportedError, fact + remedy)


def _not_with_transitions(what: str, remedy: str) -> _Refusal:
    return _says(
        UnsupportedError, "A model of transitions cannot take " + what + ". " + remedy
    )


def _no_power(what: str, remedy: str) -> _Refusal:
    return _says(UnsupportedError, f"Power cannot be simulated with {what}. {remedy}")


def _needs_every_visit(what: str, remedy: str) -> _Refusal:
    fact = what + " takes each row for one step, but some rows follow missed visits. "
    return _says(UnsupportedError, fact + remedy)


def _not_with_smooths(name: str) -> _Refusal:
    return lambda features: OptionError(
        name
        + f" cannot be combined with {features['smooth']}, which has a penalty of its own. "
        "Drop it, or write a spline such as ns(x, 4) in the smooth's place."
    )


def _not_on_path(name: str, effects: str) -> _Refusal:
    return _says(
        OptionError,
        name
        + " cannot be combined with "
        + effects
        + ". Drop those, or choose a ridge penalty with "
        + Wording('grid={"penalty": [0.1, 1, 10]}', "a number for --penalty")
        + ".",
    )


def _leaks(features: Features) -> OrdstatError:
    return UnsupportedError(
        f"Values of {features.get('imputed', 'some columns')} had been imputed from all the "
        "rows before any split, so the test rows would leak into training and flatter the "
        "model. Fit the table as it was before with impute=20, which imputes inside each "
        "training part."
    )


_NO_ROBUST_ERRORS = _not_mixed(
    "robust errors, "
    + option("cluster")
    + ", "
    + option("sampling_weights")
    + " or survey's design",
    "Give the clusters a random term such as (1 | site) instead, or drop the random terms.",
)
_FIRTH_WITH_SCALE = _says(
    OptionError,
    "A fit with "
    + option("firth", True)
    + " cannot take scale effects. Fit or test them without it.",
)
_ON_A_PATH: dict[Feature, str] = {
    "lasso": option("l1_ratio"),
    "tuned penalty": option("penalty", "tune"),
    "path": "A path of penalties",
}
_TESTS: tuple[Feature, ...] = (
    "tests of terms",
    "tests of hypotheses",
    "tests of interaction",
)
CHOSEN_BY_GRID = (
    "A grid chose the predictors by how well they predict these rows, so tests and intervals "
    "would overstate their effects, and are withheld.",
    "fit a formula that was chosen beforehand, or this one to other rows, with grid=None",
)
_OFF_THE_PATH: dict[Feature, str] = {
    "nominal": "nominal effects",
    "scale": "scale effects",
    "random": "random terms",
}
_NO_LIKELIHOOD = _not_pooled("likelihood", "Compare models with anova().")

CONFLICTS: dict[tuple[Feature, ...], _Refusal] = {
    ("transitions", "partitions"): _not_partitioned("A model of transitions"),
    ("transitions", "weights"): _not_with_transitions(
        "frequencies",
        "Give each subject rows of its own, and leave out " + option("weights") + ".",
    ),
    ("transitions", "survey"): _not_with_transitions(
        "a survey's design",
        "Use " + option("sampling_weights") + " and " + option("cluster") + " instead.",
    ),
    ("transitions", "random"): _not_with_transitions(
        "random terms",
        "A subject's own effect goes with its baseline state, which would bias both. Drop the "
        "term, since the errors are clustered by subject or by any "
        + option("cluster")
        + ".",
    ),
    ("transitions", "ranges"): _not_with_transitions(
        "a response in interval()",
        "Make such a state missing, and it will be summed over.",
    ),
    **dict.fromkeys(
        [("transitions", "impute"), ("transitions", "tables")],
        _not_with_transitions(
            "imputations",
            "It sums over missing states and allows for dropout by itself, so fit the table "
            "as it is. Fill a missing baseline covariate with its mean, or leave it out.",
        ),
    ),
    ("transitions", "permutation test"): _not_with_transitions(
        "a permutation test, as a state is also the next row's predictor",
        "Use anova().",
    ),
    ("survey", "partitions"): _not_partitioned(
        "A survey's design",
        option("sampling_weights") + " and " + option("cluster") + " work there.",
    ),
    ("survey", "weights"): _beside_survey(
        "weights",
        "A survey has one row for each respondent, so leave out "
        + option("weights")
        + ".",
    ),
    ("survey", "sampling weights"): _beside_survey(
        "sampling_weights", "Name the weights in the Survey alone."
    ),
    ("survey", "clusters"): _beside_survey(
        "cluster",
        "Name the sampling units in the Survey alone, with "
        + Wording("clusters=", "--cluster")
        + ".",
    ),
    ("partitions", "pooled"): _not_partitioned("Pooling"),
    ("partitions", "impute"): _not_partitioned("Imputation"),
    ("partitions", "learner"): lambda features: needs_all_rows(
        features["learner"],
        'The cumulative links, "adjacent", "stopping" and "multinomial" work there.',
    ),
    ("partitions", "firth"): _not_partitioned("Firth's bias reduction"),
    ("partitions", "tuning"): _not_partitioned("Tuning a grid or a rule"),
    ("partitions", "random"): lambda features: needs_all_rows(
        features["random"], option("cluster") + " works there."
    ),
    ("partitions", "bootstrap"): _not_partitioned(
        "The bootstrap", "The sandwich works there."
    ),
    ("partitions", "rows in memory"): _not_partitioned("This"),
    ("partitions", "calibration"): _says(
        UnsupportedError,
        "A fit over partitions can be calibrated only apart from its table. Save it, and "
        'calibrate what loads:\n    fit.save("model"); fit = ordstat.load("model")',
    ),
    ("partitions", "evaluation"): _not_partitioned("This"),
    ("partitions", "saving rows"): _not_partitioned(
        "Saving with " + Wording("rows=True", "--save-rows all")
    ),
    ("partitions", "treatment effects"): _not_partitioned("treatment_effects()"),
    ("offset", "no offsets"): lambda features: FormulaError(
        f"{features['offset']} cannot be honoured by this model ({features['no offsets']}). "
        'Use a cumulative link such as "logit", or make it an ordinary predictor.'
    ),
    ("smooth", "learner"): lambda features: UnsupportedError(
        f"{features['learner']} cannot take {features['smooth']}. Write the variable without "
        's(), or use a cumulative link such as "logit", or "adjacent" or "stopping".'
    ),
    ("smooth", "firth"): _not_with_smooths(option("firth", True)),
    ("smooth", "penalty"): _not_with_smooths(option("penalty")),
    ("partitions", "smooth"): lambda features: needs_all_rows(
        features["smooth"], "A spline such as ns(x, 8) works there."
    ),
    ("smooth", "statsmodels"): _says(
        UnsupportedError,
        "statsmodels has no smooths. For contrasts, use wald_test().",
    ),
    **{
        (path, part): _not_on_path(name, effects)
        for path, name in _ON_A_PATH.items()
        for part, effects in _OFF_THE_PATH.items()
    },
    ("partitions", "lasso"): _not_partitioned(
        "The lasso", "A ridge penalty works there."
    ),
    ("partitions", "tuned penalty"): _not_partitioned(
        "Tuning the penalty", "A number for it works there."
    ),
    **dict.fromkeys(
        [("lasso", each) for each in (*_TESTS, "covariance", "goodness of fit")],
        _says(
            UnsupportedError,
            SELECTED
            + " Test a model whose terms were chosen beforehand, or on other rows.",
        ),
    ),
    **dict.fromkeys(
        [("auto", each) for each in (*_TESTS, "covariance", "brant", "statsmodels")],
        _says(UnsupportedError, AFTER_CHOICE + " For this, " + FREE_ALL + "."),
    ),
    **dict.fromkeys(
        [("chosen predictors", each) for each in (*_TESTS, "statsmodels")],
        _says(UnsupportedError, "{} To get them, {}.".format(*CHOSEN_BY_GRID)),
    ),
    ("partitions", "auto"): _not_partitioned(
        option("nominal", "auto"), "Naming the terms works there."
    ),
    ("auto", "penalty"): _says(
        OptionError,
        option("nominal", "auto")
        + " chooses by tests, which a penalty spoils. Drop the penalty, or name the terms.",
    ),
    ("auto", "one table"): lambda features: UnsupportedError(
        option("nominal", "auto")
        + f" chooses by tests, in which the imputed values of {features['one table']} would "
        "count as observed. Fit the data as they were before with impute=20."
    ),
    **dict.fromkeys(
        [(each, "statsmodels") for each in (*_ON_A_PATH, "unpenalised")],
        _says(
            UnsupportedError,
            "The statsmodels results take only a ridge penalty that is a number, and on "
            "every term.",
        ),
    ),
    ("smooth", "path"): _not_with_smooths("A path of penalties"),
    ("pooled", "path"): _not_pooled("one path of penalties"),
    ("firth", "scale"): _FIRTH_WITH_SCALE,
    ("firth", "scale test"): _FIRTH_WITH_SCALE,
    ("random", "firth"): lambda features: OptionError(
        option("firth", True)
        + f" cannot be combined with random terms such as {features['random']}. Drop one."
    ),
    ("random", "sampling weights"): _NO_ROBUST_ERRORS,
    ("random", "survey"): _NO_ROBUST_ERRORS,
    ("random", "robust"): _NO_ROBUST_ERRORS,
    ("random", "influence"): _not_mixed(
        "influence of single rows", "Look for unusual groups with random_effects()."
    ),
    ("random", "statsmodels"): _not_mixed(
        "statsmodels results", "For contrasts, use wald_test()."
    ),
    ("random", "permutation test"): _not_mixed(
        "permutation test, as its rows cannot be exchanged",
        "Use anova(), or compare() with a fit that has only the random terms.",
    ),
    ("random", "brant"): _not_mixed("Brant test", "Use nominal_test()."),
    ("random", "parallel plot"): _not_mixed(
        "check of parallel effects", "Use nominal_test()."
    ),
    ("ranges", "learner"): lambda features: UnsupportedError(
        f"{features['learner']} learns from single ranks, so it cannot take "
        f'{features["ranges"]}. Use a cumulative link such as "logit", or "adjacent", '
        '"stopping" or "multinomial".'
    ),
    ("ranges", "firth"): _not_with_ranges(
        "Firth's bias reduction", "Fit without it, or with a penalty."
    ),
    **dict.fromkeys(
        [("ranges", "impute"), ("ranges", "tables"), ("ranges", "imputed")],
        _not_with_ranges(
            "Imputation",
            "It would take an open end for a gap. Fit the table as it was, without imputing.",
        ),
    ),
    ("ranges", "brant"): _not_with_ranges("Brant's test", "Use nominal_test()."),
    ("ranges", "parallel plot"): _not_with_ranges(
        "A binary fit at each threshold", "Use nominal_test()."
    ),
    ("ranges", "statsmodels"): _not_with_ranges(
        "statsmodels", "For contrasts, use wald_test()."
    ),
    ("ranges", "permutation test"): _not_with_ranges(
        "A permutation test", "Use anova(), or compare() with a fit without predictors."
    ),
    ("missed visits", "learner"): lambda features: _needs_every_visit(
        features["learner"],
        'Use a cumulative link such as "logit", or "adjacent", "stopping" or "multinomial".',
    )(features),
    ("missed visits", "firth"): _needs_every_visit(
        "Firth's bias reduction", "Fit without it, or with a ridge penalty."
    ),
    **{
        ("missed visits", path): _needs_every_visit(
            name, "Give a ridge penalty as a number."
        )
        for path, name in _ON_A_PATH.items()
    },
    ("missed visits", "brant"): _needs_every_visit(
        "Brant's test", "Use nominal_test()."
    ),
    ("missed visits", "parallel plot"): _needs_every_visit(
        "A binary fit at each threshold", "Use nominal_test()."
    ),
    ("missed visits", "statsmodels"): _needs_every_visit(
        "statsmodels", "For contrasts, use wald_test()."
    ),
    **dict.fromkeys(
        [("missed visits", "goodness of fit"), ("missed visits", "residuals")],
        _needs_every_visit("This check", "Use plot_check()."),
    ),
    ("missed visits", "importance"): _needs_every_visit("Importance", "Use drop1()."),
    ("survey", "power"): _no_power(
        "a survey's design", "Fit with sampling_weights= and cluster=."
    ),
    ("pooled", "power"): _no_power(
        "imputations",
        "Fit the complete cases, and allow in n for those that will be lost.",
    ),
    ("ranges", "power"): _no_power(
        "ranges of ranks",
        "Fit the rows that have one rank, and allow in n for the others.",
    ),
    ("penalty", "power"): _no_power(
        "a penalty, which withholds the test", "Fit without it."
    ),
    ("auto", "power"): _no_power('nominal="auto"', "Name the nominal terms."),
    ("bootstrap", "power"): _no_power(
        "the bootstrap in each study", "Use the sandwich."
    ),
    ("survey", "robust"): _says(
        OptionError,
        "This fit's errors follow its survey's design, so they are robust already. To "
        "change them, use update(survey=...).",
    ),
    **dict.fromkeys(
        [("guarantee", "sampling weights"), ("guarantee", "survey")],
        _says(
            UnsupportedError,
            "A guarantee of coverage or of an error rate does not hold under sampling weights. "
            "Use another "
            "rule, or fit without them.",
        ),
    ),
    ("pooled", "imputed", "repeated rows"): _says(
        DataError,
        "A row with a frequency weight stands for several cases, but they were imputed as "
        "one. Repeat each row by its weight before you impute, and fit without "
        + option("weights")
        + ".",
    ),
    **dict.fromkeys(
        [("impute", "tables"), ("impute", "imputed")],
        _says(
            OptionError,
            "These data have been imputed already. With impute=, pass the table as it was before.",
        ),
    ),
    ("impute", "weights"): _says(
        OptionError,
        option("impute")
        + " needs one row for each case, since each takes values of its own. Repeat each row "
        + Wording(
            'by its weight, as data.loc[data.index.repeat(data["n"])] does',
            "by its weight",
        )
        + ", and leave out "
        + option("weights")
        + ".",
    ),
    ("impute", "learner"): lambda features: UnsupportedError(
        f"{features['learner']} has no likelihood to impute from, so it cannot take "
        + option("impute")
        + '. Use a cumulative link such as "logit", or "adjacent", "stopping" or "multinomial".'
    ),
    **dict.fromkeys(
        [("delta", "evaluation"), ("delta", "tuning")],
        _says(
            UnsupportedError,
            "With delta, the missing outcomes differ from the observed ones, so no held-out rows "
            "can score the model. Evaluate or tune it without delta.",
        ),
    ),
    ("tables", "tuning"): _says(
        OptionError,
        "Tuning on completed tables would test on rows that helped to fill the training "
        "rows. Fit the table as it was before with impute=20, or fit without a grid and "
        "with a fixed rule.",
    ),
    ("pooled", "no coefficients"): lambda features: DataError(
        f"{features['no coefficients']} has no coefficients to pool. Use a model that has, "
        'such as "logit", or average the predictions of the single fits.'
    ),
    ("one table", "tests"): lambda features: UnsupportedError(
        f"This is one completed table, whose imputed values of {features['one table']} would "
        "count as observed, so its tests would not hold their level. Pool the fits to all the "
        "tables, or fit the data as they were before with impute=20."
    ),
    ("tables", "evaluation"): _leaks,
    ("imputed", "evaluation"): _leaks,
    ("tables", "own scores"): _not_pooled(
        "scores on its own rows", "Pass rows that were held out."
    ),
    ("pooled", "log-likelihood"): _NO_LIKELIHOOD,
    ("pooled", "information criteria"): _NO_LIKELIHOOD,
    ("pooled", "residuals"): _not_pooled("residuals"),
    ("pooled", "influence"): _not_pooled("influence of single rows"),
    ("pooled", "statsmodels"): _not_pooled("statsmodels results"),
    ("pooled", "estimator"): _not_pooled("estimator"),
    ("no rows", "rows"): _says(
        DataError,
        "This needs the training rows, which the saved model leaves out. Give them back "
        "with ordstat.load(path, data=...), or save with "
        + Wording("rows=True", "--save-rows all")
        + ". Without them, predict needs new rows and a rule that takes no tuning.",
    ),
}


def _accepts(part: str) -> Callable[[Model], bool]:
    return lambda model: part in model.accepts


NEEDS: dict[Feature, tuple[str, type[Predictor] | Callable[[Model], bool]]] = {
    # What the model would lack, and the class of its fit or a test of the model.
    "random": ("random terms", _accepts("random")),
    "smooth": ("smooths", _accepts("smooth")),
    "nominal": ("nominal effects", _accepts("nominal")),
    "scale": ("scale effects", _accepts("scale")),
    "sampling weights": ("sampling weights", _accepts("sampling")),
    "survey": ("sampling weights", _accepts("sampling")),
    "nominal test": ("nominal effects to test", _accepts("nominal")),
    "scale test": ("scale effects to test", _accepts("scale")),
    "coefficients": ("coefficients", Parametric),
    "standard errors": ("standard errors", Parametric),
    "tests of terms": ("tests of terms", Parametric),
    "tests of interaction": ("tests of interaction", Parametric),
    "path": ("path of penalties", lambda model: isinstance(model, Cumulative)),
    "goodness of fit": ("test of goodness of fit", HasScores),
    "power": ("quick test to simulate the power of", HasScores),
    "influence": ("measures of influence", HasScores),
    "log-likelihood": ("maximised likelihood", HasScores),
    "information criteria": ("maximised likelihood", HasLikelihood),
    "statsmodels": (
        "statsmodels results",
        lambda model: isinstance(model, Cumulative) and not model.firth,
    ),
}


def features_asked(specification: Specification) -> dict[Feature, str]:
    """Return the features of the rows that show before any is read."""
    robust = specification.robust
    is_present: dict[Feature, bool] = {
        "weights": specification.weights is not None,
        "sampling weights": specification.sampling_weights is not None,
        "survey": specification.survey is not None,
        "clusters": specification.cluster is not None,
        "robust": robust is not None,
        "bootstrap": robust is not None and robust.method == "bootstrap",
        "pooled": specification.has_tables,
        "tables": specification.has_tables,
        "impute": specification.impute is not None,
        "delta": specification.impute is not None and any(specification.impute.shifts),
        "partitions": is_partitioned(specification.table),
        "transitions": specification.transitions is not None,
        "auto": is_automatic(specification.nominal),
    }
    return {feature: "" for feature, holds in is_present.items() if holds}


def features_of_model(model: Model, formula: Formula) -> dict[Feature, str]:
    words: dict[Feature, str | None] = {
        "firth": "" if isinstance(model, LikelihoodModel) and model.firth else None,
        "learner": None if isinstance(model, LikelihoodModel) else model.title,
        "no offsets": None if "offset" in model.accepts else model.title,
        "offset": formula.offsets[0].text if formula.offsets else None,
        "nominal": "" if formula.nominal else None,
        "scale": "" if formula.scale else None,
        "random": formula.random[0].text if formula.random else None,
        "smooth": formula.smooths[0].text if formula.smooths else None,
        "penalty": "" if model.has_biased_slopes else None,
        "lasso": "" if model.selects_terms else None,
        "tuned penalty": ""
        if isinstance(model, Cumulative) and model.penalty == "tune"
        else None,
        "unpenalised": ""
        if isinstance(model, Cumulative) and model.unpenalised
        else None,
        "ranges": formula.response.text if is_interval(formula.response) else None,
    }
    return {feature: text for feature, text in words.items() if text is not None}


def _conflicts(features: Features, about: Feature | None) -> Iterator[OrdstatError]:
    present = set(features)
    for together, refusal in CONFLICTS.items():
        if present.issuperset(together) and about in (None, *together):
            yield refusal(features)


def check_conflicts(features: Features) -> None:
    """Raise if the features exclude each other, whatever the model."""
    for error in _conflicts(features, None):
        raise error


def refusals(
    features: Features,
    model: Model,
    predictor: Predictor | None = None,
    *,
    about: Feature | None = None,
) -> Iterator[OrdstatError]:
    """Yield an error for each reason why the features do not go with each other or the model.

    With `about`, only the reasons that concern that feature count.
    """
    if "pooled" in features and predictor is None and not gives(model, Parametric):
        features = {**features, "no coefficients": model.title}
    yield from _conflicts(features, about)
    for feature in features if about is None else [about]:
        if feature not in NEEDS:
            continue
        what, need = NEEDS[feature]
        if features[feature]:
            what += f" such as {features[feature]}"
        if isinstance(need, type):
            if not isinstance(predictor, need):
                yield lacks(model, what, partial(gives, capability=need))
        elif not need(model):
            yield lacks(model, what, need)


def check(
    features: Features,
    model: Model,
    predictor: Predictor | None = None,
    *,
    about: Feature | None = None,
) -> None:
    """Raise the first of the `refusals`, if there is any."""
    for error in refusals(features, model, predictor, about=about):
        raise error
