"""The ensemble of formats 1 and 3, with a forest and fixed weights. It can only predict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordstat.formula.design import Design
from ordstat.models.base import Predictor
from ordstat.models.learners.distinct_rows import NormalScores, Standardiser
from ordstat.models.learners.gaussian_process import Process
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.numerics.links import LINKS
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table


def names_around(trees: str) -> list[str]:
    """Name the five members of an earlier ensemble, whose fourth was of trees."""
    views = "standardised predictors", "normal scores", "decorrelated normal scores"
    processes = (f"Gaussian process, {view}" for view in views)
    return [*processes, trees, "Proportional odds, ridge penalty"]


def members_around(
    trees: Floats,
    processes: Sequence[Process],
    scales: Sequence[Floats],
    linear: Coefficients,
) -> Floats:
    """Return their posteriors, given the trees' and the predictors on each process's scale."""
    ridge = LINKS["logit"].rank_probabilities(linear.cuts, scales[0] @ linear.slopes)
    return np.array([*map(Process.posteriors, processes, scales), trees, ridge])


@dataclass(frozen=True)
class Tree:
    """scikit-learn's tree as plain arrays, which can be saved without a pickle."""

    children: Ints
    """Left and right, for each node; -1 at a leaf."""
    columns: Ints
    thresholds: Floats
    leaf_shares: Floats
    """One row a leaf, in the order of the nodes."""

    def shares(self, x: Floats) -> Floats:
        is_leaf = self.children[:, 0] < 0
        nodes, rows = np.zeros(len(x), np.intp), np.arange(len(x))
        while len(rows := rows[~is_leaf[nodes[rows]]]):
            at = nodes[rows]
            goes_right = x[rows, self.columns[at]] > self.thresholds[at]
            nodes[rows] = self.children[at, goes_right.astype(np.intp)]
        return self.leaf_shares.take(np.cumsum(is_leaf)[nodes] - 1, axis=0)


class FixedEnsembleFit(Predictor):
    """Only loading makes one."""

    standardiser: Standardiser
    normal_scores: NormalScores
    decorrelation: Floats
    processes: tuple[Process, ...]
    trees: tuple[Tree, ...]
    linear: Coefficients
    corrections: Floats
    weights: Floats
    sharpening: float

    def predict_proba(self, design: Design) -> Floats:
        x = self.standardiser(design.matrix)
        scores = self.normal_scores(x)
        scales = x, scores, scores @ self.decorrelation
        single = x.astype(np.float32).astype(float)  # as the trees saw it
        forest = sum((tree.shares(single) for tree in self.trees), np.zeros(1))
        forest = forest / len(self.trees)
        members = members_around(forest, self.processes, scales, self.linear)
        mean = np.tensordot(self.weights, members, 1)
        proba = (mean * self.corrections) ** self.sharpening
        return np.asarray(proba / proba.sum(axis=1, keepdims=True))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        evidence: list[Cell] = [Number(p.log_evidence, fewer=1) for p in self.processes]
        weights = (Number(weight, fewer=1) for weight in self.weights)
        members = names_around("Random forest on cumulative shares")
        lines = tuple(zip(members, weights, [*evidence, "", ""], strict=True))
        notes = tuple(self.processes[0].approximations())
        return [Table(("Member", "Weight", "Log evidence"), lines, notes=notes)]
