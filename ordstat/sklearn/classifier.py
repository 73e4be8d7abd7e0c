"""ordstat's models as a scikit-learn classifier."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ordstat.analysis.fitting import fit_analysis
from ordstat.analysis.reading import Namespace, Settled, read_analysis
from ordstat.analysis.specification import Specification
from ordstat.data.ranks.levels import find_levels, plain_labels
from ordstat.data.ranks.order_checks import check_order, pass_levels
from ordstat.data.ranks.scales import departs_from, familiar_order
from ordstat.data.weights import Counts, read_weights
from ordstat.errors import DataError, DataWarning, warn
from ordstat.interval_rules.rules import Rule
from ordstat.models.registry import as_model
from ordstat.notes import Note
from ordstat.results.fit import Fit
from ordstat.system.arrays import Floats
from ordstat.system.options import DEFAULT_SEED, check_names


class IntervalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An ordinal classifier that also predicts intervals of ranks.

    Parameters
    ----------
    model : str, model or classifier
        The model to fit, as in `ordstat.fit`.
    rule : Rule, optional
        The decision rule of `predict_interval`. By default, that of `ordstat.fit`.
    levels : list, optional
        The ranks, lowest first. Without them, text labels are sorted, with a warning.
    random_state : int, optional
        The seed of anything random in the fit. By default it is fixed.

    Attributes
    ----------
    classes_ : array
        The ranks, sorted as scikit-learn's metrics expect. `predict_proba` follows it.
    levels_ : list
        The ranks from lowest to highest.
    rule_ : Rule
        The decision rule, after any tuning.
    fit_ : ordstat.Fit
        The fitted model, with its coefficients and summary.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> X, y = anes[["selfLR", "age"]], anes["PID"]
    >>> classifier = ordstat.sklearn.IntervalClassifier("probit").fit(X, y)
    >>> print(f"{classifier.score(X, y):.2f}")
    0.38
    """

    def __init__(
        self,
        model: Any = "logit",
        *,
        rule: Rule | None = None,
        levels: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.model = model
        self.rule = rule
        self.levels = levels
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set the classifier's parameters, or those of its model.

        Parameters
        ----------
        **params
            New values by name. ``model__penalty`` and the like reach ordstat's own
            models, as well as scikit-learn's.

        Returns
        -------
        IntervalClassifier
            This classifier.

        Examples
        --------
        >>> import ordstat
        >>> classifier = ordstat.sklearn.IntervalClassifier()
        >>> classifier.set_params(model__penalty=2.0).model.penalty
        2.0
        """
        model = params.get("model", self.model)
        nested = [name for name in params if name.startswith("model__")]
        if nested and not hasattr(model, "set_params"):
            options = {n.removeprefix("model__"): params.pop(n) for n in nested}
            check_names("The model", options, as_model(model).option_names())
            params["model"] = as_model(model).with_options(options)
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or DataFrame
            Numeric predictors, without missing values.
        y : array or Series
            The rank of each row.
        sample_weight : array, optional
            Frequencies: a row of weight 3 counts as three rows.

        Returns
        -------
        IntervalClassifier
            This classifier, fitted.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> X, y = anes[["selfLR", "age"]], anes["PID"]
        >>> classifier = ordstat.sklearn.IntervalClassifier().fit(X, y)
        >>> classifier.fit_.params[["selfLR", "age"]].round(3).to_dict()
        {'selfLR': 0.982, 'age': -0.008}
        """
        dtype = getattr(y, "dtype", None)
        x, labels = validate_data(self, X, y, dtype=np.float64)
        if self.levels is None:
            check_classification_targets(labels)
        table = self._table(x)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        if len(np.unique(labels[read_weights(weights, table) > 0])) < 2:
            raise DataError(
                "y has only one class. An ordinal model needs two or more ranks."
            )
        name = "y" if "y" not in table else "y" + "_" * max(map(len, table.columns))
        is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        table[name] = pd.Series(labels, dtype=dtype if is_ordered else None)
        specification = Specification.of(
            formula=f"{name} ~ .",
            data=table,
            model=self.model,
            levels=self._levels(table[name]),
            weights=weights
            if weights is None
            else Counts(_add_weights(table, weights)),
            rule=self.rule,
            seed=DEFAULT_SEED if self.random_state is None else self.random_state,
        )
        # It counts as settled, since a pipeline may well fill its gaps with -999 on purpose.
        self.fit_ = Fit(
            fit_analysis(read_analysis(specification, Namespace({}), Settled()))
        )
        self.levels_, self.rule_ = self.fit_.levels, self.fit_.rule
        ranks = np.array(self.levels_)
        self._sorted = np.argsort(ranks)
        is_text = labels.dtype.kind in "OSU"
        kind = object if is_text else np.result_type(labels.dtype, ranks.dtype)
        self.classes_ = np.array(self.levels_, dtype=kind)[self._sorted]
        return self

    def _levels(self, y: "pd.Series[Any]") -> Any:
        try:
            levels = find_levels(y, self.levels)
        except DataError:
            if isinstance(y.dtype, pd.CategoricalDtype):  # it has an order already
                raise
            return _sorted_labels(y)
        if self.levels is None:
            check_order(levels.labels, "y", pass_levels)
        return levels.labels

    def _table(self, x: Floats) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(x.shape[1])])
        return pd.DataFrame(x, columns=list(names))

    def _new_rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._table(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each rank.

        Parameters
        ----------
        X : array or DataFrame
            Numeric predictors, in the columns that the classifier was fitted to.

        Returns
        -------
        array
            One row for each row of `X`, and one column for each of `classes_`.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> X, y = anes[["selfLR", "age"]], anes["PID"]
        >>> classifier = ordstat.sklearn.IntervalClassifier().fit(X, y)
        >>> classifier.predict_proba(X[:1]).round(2)
        array([[0.02, 0.03, 0.06, 0.01, 0.67, 0.02, 0.19]])
        """
        rows = self._new_rows(X)
        return self.fit_.predict_proba(rows, extrapolate=True).to_numpy()[
            :, self._sorted
        ]

    def predict(self, X: Any) -> Any:
        """Predict the most probable rank.

        Parameters
        ----------
        X : array or DataFrame
            Numeric predictors, in the columns that the classifier was fitted to.

        Returns
        -------
        array
            One of `classes_` for each row.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> X, y = anes[["selfLR", "age"]], anes["PID"]
        >>> classifier = ordstat.sklearn.IntervalClassifier().fit(X, y)
        >>> classifier.predict(X[:2]).tolist()
        ['Strong Republican', 'Strong Democrat']
        """
        proba = self.predict_proba(X)
        return self.classes_[proba.argmax(axis=1)]

    def predict_interval(self, X: Any, rule: Rule | None = None) -> pd.DataFrame:
        """Predict an interval of ranks for each row.

        Parameters
        ----------
        X : array or DataFrame
            Numeric predictors, in the columns that the classifier was fitted to.
        rule : Rule, optional
            The decision rule. By default, the classifier's own.

        Returns
        -------
        DataFrame
            The columns ``lower``, ``upper``, ``n_ranks`` and ``probability``.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> X, y = anes[["selfLR", "age"]], anes["PID"]
        >>> classifier = ordstat.sklearn.IntervalClassifier().fit(X, y)
        >>> classifier.predict_interval(X[:2]).round(2)
                       lower              upper  n_ranks  probability
        0  Strong Republican  Strong Republican        1         0.67
        1    Strong Democrat      Weak Democrat        2         0.61
        """
        rows = self._new_rows(X)
        intervals = self.fit_.predict(rows, rule, extrapolate=True)
        return intervals.set_axis(X.index) if isinstance(X, pd.DataFrame) else intervals


def _sorted_labels(y: "pd.Series[Any]") -> tuple[Hashable, ...]:
    """Take text in sorted order, since scikit-learn requires a classifier to accept any."""
    labels = plain_labels(np.unique(y))
    texts = list(map(str, labels))
    if (order := familiar_order(texts)) and departs_from(order, texts):
        raise DataError(
            "Sorting does not give the order of y. To give it, " + pass_levels(order)
        )
    fact = f"The ranks are taken in sorted order, {' < '.join(texts[:12])}."
    remedy = "If that is not their order, pass levels=[...], lowest first."
    warn(DataWarning(Note("sorted_ranks", fact, remedy)))
    return labels


def _add_weights(table: pd.DataFrame, weights: Any) -> str:
    """Add the weights under a free name, so that no predictor is taken for them."""
    name = "weight" + "_" * max(map(len, table.columns))
    table[name] = weights
    return name
