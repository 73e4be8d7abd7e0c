"""A fitted model together with its rows: what every test starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from ordstat.arrays import Ints
from ordstat.data.weights import weighted_mean
from ordstat.errors import OptionError, OrdstatWarning, listed
from ordstat.formula.design import Design
from ordstat.inference.robust import Robust, sandwich_errors
from ordstat.models.base import (
    LINEAR_MODELS,
    Errors,
    Likelihood,
    Model,
    Predictor,
    Training,
)
from ordstat.models.bootstrap import bootstrap_errors
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import RootCovariance
from ordstat.models.cumulative.model import Cumulative
from ordstat.models.parameters import parameter_list

_FEW_CLUSTERS = 30
_COLLAPSED_BELOW = 0.3  # of the model's own standard error


def coefficients_of(model: Model, predictor: Predictor) -> Coefficients:
    if predictor.coefficients is None:
        raise model.lacks("coefficients", LINEAR_MODELS)
    return predictor.coefficients


@dataclass(frozen=True)
class Fitted:
    model: Model
    training: Training
    predictor: Predictor
    robust: Robust | None = None
    clusters: Ints | None = None

    def on(self, design: Design) -> "Fitted":
        """The same model, rows and kind of errors, with other terms, for a test."""
        if design.scale is not None and design.offset is None:
            # Only an offset ties the model to the scale's zero, which may lie far from the rows.
            centred = design.scale.matrix - weighted_mean(
                design.scale.matrix, self.training.weights
            )
            design = replace(design, scale=replace(design.scale, source=centred))
        training = replace(self.training, design=design)
        return replace(self, training=training, predictor=self.model.fit(training))

    @cached_property
    def centred(self) -> "Fitted":
        """For tests that do not depend on where a scale term's zero lies."""
        scale, weights = self.training.design.scale, self.training.weights
        if scale is None or np.allclose(
            weighted_mean(scale.matrix, weights), 0, atol=1e-12
        ):
            return self
        return self.on(self.training.design)

    @staticmethod
    def with_common_errors(fits: Sequence["Fitted"]) -> list["Fitted"]:
        """Robust errors that were asked for in one fit hold for all."""
        asked = [each for each in fits if each.robust is not None]
        if not asked:
            return list(fits)
        if not all(
            np.array_equal(np.asarray(asked[0].clusters), np.asarray(each.clusters))
            for each in asked
        ):
            raise OptionError(
                "The fits have different clusters. Give them the same robust()."
            )
        shared = asked[-1]
        return [
            each
            if each.robust
            else replace(each, robust=shared.robust, clusters=shared.clusters)
            for each in fits
        ]

    @property
    def coefficients(self) -> Coefficients:
        return coefficients_of(self.model, self.predictor)

    @property
    def penalty(self) -> float:
        return self.model.penalty if isinstance(self.model, Cumulative) else 0.0

    @property
    def structure(self) -> str:
        """Of the thresholds."""
        return (
            self.model.thresholds if isinstance(self.model, Cumulative) else "flexible"
        )

    @property
    def is_robust(self) -> bool:
        return self.robust is not None or self.training.sampling is not None

    @cached_property
    def own_errors(self) -> Errors:
        """The model's own, whatever was asked for."""
        if errors := self.predictor.errors(self.training):
            return errors
        unknown = np.full((len(self.coefficients.values),) * 2, np.nan)
        return Errors(
            RootCovariance.of(unknown), "This model gives no standard errors."
        )

    @cached_property
    def errors(self) -> Errors:
        robust, is_link = self.robust or Robust(), self.model.is_cumulative_link
        # mord's own errors are robust already, but know nothing of clusters.
        if robust.method == "bootstrap" or (self.clusters is not None and not is_link):
            found = bootstrap_errors(
                self.model,
                self.predictor,
                self.training,
                self.clusters,
                robust.resamples,
            )
        elif self.is_robust and is_link:
            bread = self.own_errors.covariance
            found = sandwich_errors(
                self.coefficients, bread, self.training, self.clusters
            )
        else:
            return self.own_errors
        method = [found.method]
        if self.clusters is not None:
            of = f" of {robust.cluster}" if isinstance(robust.cluster, str) else ""
            method.append(f"There are G = {self.clusters.max() + 1:,} clusters{of}.")
        return replace(found, method=" ".join(method))

    @cached_property
    def likelihood(self) -> Likelihood | None:
        return self.predictor.likelihood(self.training)

    @property
    def obstacle(self) -> str:
        """Why the likelihood is no basis for tests and intervals, if it is not."""
        reasons = {
            "mord's models maximise no likelihood": not self.model.is_cumulative_link,
            "the likelihood ignores the clusters": self.clusters is not None,
            "sampling weights give no true likelihood": self.training.sampling
            is not None,
            "the fit has a penalty": bool(self.penalty),
            "robust errors were asked for": self.robust is not None,
        }
        return next(compress(reasons, reasons.values()), "")

    def doubts_about_errors(self) -> Iterator[OrdstatWarning]:
        if not self.is_robust or self.predictor.coefficients is None:
            return
        if (
            self.clusters is not None
            and (count := self.clusters.max() + 1) < _FEW_CLUSTERS
        ):
            yield OrdstatWarning(
                f"There are only {count} clusters. With fewer than {_FEW_CLUSTERS}, robust "
                "standard errors tend to be too small, so treat a borderline p-value as "
                "not significant."
            )
        if not self.model.is_cumulative_link or self.penalty:
            return
        robust, own = (e.covariance.variances() for e in (self.errors, self.own_errors))
        if (is_collapsed := robust < _COLLAPSED_BELOW**2 * own).any():
            parameters = parameter_list(
                self.coefficients, self.training.design, self.training.cut_names
            )
            names = listed(
                (each.name for each in compress(parameters, is_collapsed)), most=5
            )
            yield OrdstatWarning(
                f"The robust standard error of {names} is under a third of the model's own. "
                "That happens when an effect rests on one cluster or a few rows, and it "
                "should then not be reported. Merge such levels, or drop the term."
            )
