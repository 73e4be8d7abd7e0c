"""Interval scores in the form that ``GridSearchCV`` and ``cross_val_score`` take."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.metrics import make_scorer

from ordstat.data.ranks.levels import Levels, given_labels, plain_labels
from ordstat.errors import DataError, OptionError
from ordstat.interval_rules.rules import Rule, as_rule, usual_rule
from ordstat.interval_rules.scores import interval_scores, posterior_scores, sign_of
from ordstat.sklearn.analysis import final_step
from ordstat.system.arrays import Floats
from ordstat.system.options import checked


def _mean_score(
    y: Any, proba: Floats, *, metric: str, rule: Rule, sample_weight: Any = None
) -> float:
    """Average a metric over ranks coded 0, 1, ... and their posteriors."""
    scores = {**interval_scores(rule.intervals(proba), y), **posterior_scores(proba, y)}
    return float(np.average(scores[metric], weights=sample_weight))


class _IntervalScorer(type(make_scorer(_mean_score))):  # type: ignore[misc]
    """A subclass of ``make_scorer``'s result, so that weights are routed as usual.

    A plain scorer hides the estimator from its metric, but the order of the ranks and the
    rule may come from there.
    """

    def __init__(
        self, metric: str, rule: Rule | None, levels: tuple[Any, ...] | None
    ) -> None:
        plain = make_scorer(
            _mean_score,
            response_method="predict_proba",
            greater_is_better=sign_of(metric) > 0,
        )
        # Without routing a search's weights reach the scorer, so with it they do too.
        with config_context(enable_metadata_routing=True):
            plain = plain.set_score_request(sample_weight=True)
        self.__dict__.update(vars(plain))
        self.metric, self.rule, self.levels = metric, rule, levels

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        y_true: Any = None,
    ) -> float:
        """``y_true`` is scikit-learn's name for `y`."""
        observed = y if y_true is None else y_true
        return self._score(None, estimator, X, observed, sample_weight)

    def _score(
        self, _: Any, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None
    ) -> float:
        final = final_step(estimator)
        observed = pd.Series(np.asarray(y_true).ravel(), name="y")
        if observed.hasnans:
            raise DataError("y has missing values. Drop those rows from X and y.")
        classes = pd.Series(estimator.classes_, name="The classifier")
        levels = self._levels(getattr(final, "levels_", None), classes, observed)
        proba = np.zeros((len(observed), len(levels)))
        proba[:, levels.encode(classes)] = estimator.predict_proba(X)
        rule = self.rule or getattr(final, "rule_", usual_rule(len(levels)))
        return sign_of(self.metric) * _mean_score(
            levels.encode(observed),
            proba,
            metric=self.metric,
            rule=rule.on_scale(levels.labels),
            sample_weight=sample_weight,
        )

    def _levels(
        self, fitted: Any, classes: "pd.Series[Any]", observed: "pd.Series[Any]"
    ) -> Levels:
        if self.levels is not None:
            return Levels(self.levels)
        known: tuple[Any, ...] = plain_labels(classes if fitted is None else fitted)
        are_numbers = all(isinstance(label, numbers.Real) for label in known)
        if are_numbers and list(known) == sorted(known):
            # The test rows may hold a rank that the training rows lacked.
            return Levels(plain_labels(sorted({*known, *observed})))
        if fitted is None:
            raise OptionError(
                "The classes are text, so their order is unknown. Pass "
                "interval_scorer(levels=[...])."
            )
        return Levels(known)

    def __repr__(self) -> str:
        return self.metric if sign_of(self.metric) > 0 else f"neg_{self.metric}"


@checked
def interval_scorer(
    metric: str = "f1", *, rule: Rule | None = None, levels: Any = None
) -> Any:
    """Make a scikit-learn scorer of predicted intervals.

    It scores an `IntervalClassifier`, any classifier with probabilities, or a pipeline.

    Parameters
    ----------
    metric : {"f1", "recall", "precision", "mean_size", "linear_loss", "log_loss", "rps"}
        What to score. The last four are negated, so that greater is always better.
    rule : Rule, optional
        The decision rule. By default the classifier's own, or else that of `ordstat.fit`.
    levels : list, optional
        The ranks, lowest first. Needed for text classes of other classifiers.

    Returns
    -------
    scorer
        It takes a search's weights. Under metadata routing, decline them with
        ``.set_score_request(sample_weight=False)``.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> X, y = anes[["selfLR", "age"]], anes["PID"]
    >>> classifier = ordstat.sklearn.IntervalClassifier().fit(X, y)
    >>> scorer = ordstat.sklearn.interval_scorer("recall")
    >>> round(scorer(classifier, X, y), 2)
    0.63
    """
    sign_of(metric)
    order = None if levels is None else given_labels(levels)
    return _IntervalScorer(metric, None if rule is None else as_rule(rule), order)
