"""The classes that a saved model may hold, under the tags and fields that the format fixes.

A file can name nothing else. A class may be renamed or moved, but changing a tag or a
field needs a migration.
"""

from dataclasses import is_dataclass
from typing import Any

from ordstat import errors, models
from ordstat.analysis.estimate import Estimate, SplineEffects, StoredResults
from ordstat.analysis.specification import LeftOut, Specification
from ordstat.data.ranks.levels import Levels
from ordstat.formula import factors, splines, transforms
from ordstat.formula.aliasing import Aliases
from ordstat.formula.coding import Coding
from ordstat.formula.design import Recipe
from ordstat.formula.evaluation import Memory, PatsyTransform
from ordstat.formula.groups import Grouping
from ordstat.formula.random_terms import RandomTerm
from ordstat.formula.restricted_splines import RestrictedSpline
from ordstat.formula.smooths import Smooth
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula
from ordstat.imputation.chain import Chain
from ordstat.imputation.options import Impute
from ordstat.inference.variance.after_choice import AfterChoice
from ordstat.inference.variance.choice import Robust
from ordstat.inference.variance.reference import (
    JointTest,
    MethodNotes,
    Normal,
    Sampling,
    Withheld,
)
from ordstat.inference.variance.rubin import Rubin
from ordstat.inference.variance.satterthwaite import Satterthwaite
from ordstat.inference.variance.shareable import FinishedTests
from ordstat.inference.variance.small_sample import SmallSample
from ordstat.inference.variance.survey import DesignBased, LoneEffects
from ordstat.inference.variance.variance import Variance
from ordstat.interval_rules.coverage import CalibratedCoverage, Coverage
from ordstat.interval_rules.losses import Losses, LossMatrix
from ordstat.interval_rules.referral import CalibratedReferral, Referral
from ordstat.interval_rules.rules import Central, FBeta, Point, Utility
from ordstat.models.base import RankShares
from ordstat.models.fitted_model import Candidate, FittedModel
from ordstat.models.learners.additive import Additive
from ordstat.models.learners.boosting import Boosters, BoostingFit, Features, Trees
from ordstat.models.learners.distinct_rows import NormalScores, Standardiser
from ordstat.models.learners.ensemble import EnsembleFit
from ordstat.models.learners.gaussian_process import (
    GaussianProcessFit,
    Hyperparameters,
    Posterior,
    Process,
)
from ordstat.models.learners.mord import MordFit
from ordstat.models.learners.svm import Machines, Sigmoids, SVMFit
from ordstat.models.likelihood import families
from ordstat.models.likelihood.blocks import Block, Blocks
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.firth import FirthFit
from ordstat.models.likelihood.lasso_fit import LassoFit
from ordstat.models.likelihood.linear_fit import LikelihoodFit
from ordstat.models.likelihood.mixed.effects import GroupEffects
from ordstat.models.likelihood.mixed.mixed_fit import MixedFit
from ordstat.models.likelihood.mixed.modes import ConditionalCovariance
from ordstat.models.likelihood.regressions import Multinomial
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.tridiagonal import BandedSandwich, Inverse
from ordstat.models.parametric import PenaltyPath, Smoothing
from ordstat.notes import Note
from ordstat.rows.distribution import Margin, PredictorDistribution
from ordstat.rows.response import Response
from ordstat.rows.transitions.options import Transitions
from ordstat.rows.transitions.schedule import Schedule
from ordstat.storage.migrations.five_member_ensemble import FiveMemberFit
from ordstat.storage.migrations.fixed_ensemble import FixedEnsembleFit, Tree
from ordstat.storage.saved import Probe, Saved
from ordstat.surveys.survey import Survey
from ordstat.tables.cells import Number, PValue, Span
from ordstat.tables.table import Summary, Table

RECORDS: dict[str, tuple[type, str]] = {
    "Saved": (
        Saved,
        "specification estimate captured columns probe missing_codes is_tuned_by_cluster "
        "imputed identifiers value_labels chains",
    ),
    "Specification": (
        Specification,
        "formula data model levels weights sampling_weights survey subset nominal scale "
        "rule grid seed impute transitions robust are_counts",
    ),
    "Estimate": (
        Estimate,
        "fitted hyperparameters diagnoses variable_labels calibration_leaks "
        "is_calibration_checked results freeing",
    ),
    "StoredResults": (
        StoredResults,
        "variance glance components description scores validation rows_key row_sums caution "
        "ranges splines indicators curve_tests",
    ),
    "SplineEffects": (SplineEffects, "lines compared medians"),
    "JointTest": (
        JointTest,
        "statistic df test caveat small_sample_p f_value df_denominator remedy is_unconfirmed",
    ),
    "Impute": (Impute, "m predictors by delta iterations"),
    "Transitions": (Transitions, "subject time previous absorbing"),
    "Schedule": (
        Schedule,
        "transitions response levels absorbing is_numeric origin step times usual_gap "
        "gap_columns states stranded by_time varying",
    ),
    "Chain": (Chain, "donors trace"),
    "PredictorDistribution": (PredictorDistribution, "margins mean covariance"),
    "Margin": (Margin, "name levels knots scores is_whole"),
    "Probe": (Probe, "rows proba"),
    "LeftOut": (LeftOut, ""),
    "FittedModel": (
        FittedModel,
        "candidate response recipe predictor positions shares aliases distribution schedule",
    ),
    "Candidate": (Candidate, "formula model rule seed"),
    "Robust": (Robust, "cluster method resamples tests"),
    "Levels": (Levels, "labels categorical left_out codes"),
    "Formula": (
        Formula,
        "text response terms offsets captured nominal scale needs_every_column random twins "
        "non_answers chooses_nominal weighs_subset",
    ),
    "Node": (Node, "kind value children text"),
    "Response": (Response, "formula memory levels"),
    "Recipe": (Recipe, "formula dtypes memory levels codings groupings"),
    "Coding": (Coding, "variable suffixes contrast"),
    "RandomTerm": (RandomTerm, "group has_intercept slopes is_correlated"),
    "Grouping": (Grouping, "terms codings levels"),
    "FBeta": (FBeta, "beta"),
    "Central": (Central, "level"),
    "Point": (Point, "kind"),
    "Coverage": (Coverage, "level by_rank by"),
    "CalibratedCoverage": (
        CalibratedCoverage,
        "asked thresholds n_rows is_held_out unseen groups n_clusters for_known_groups",
    ),
    "Referral": (Referral, "budget error cost loss bar confidence"),
    "CalibratedReferral": (
        CalibratedReferral,
        "asked losses threshold n_rows is_held_out share n_clusters for_known_groups",
    ),
    "LossMatrix": (LossMatrix, "values labels"),
    "Losses": (Losses, "values bar"),
    "Utility": (Utility, "reward"),
    "LAD": (models.LAD, "alpha max_iter"),
    "SVM": (models.SVM, "C gamma search folds repeats max_iter"),
    "AllThreshold": (models.AllThreshold, "alpha max_iter"),
    "Cumulative": (
        models.Cumulative,
        "link thresholds penalty l1_ratio unpenalised firth quadrature max_iter",
    ),
    "Adjacent": (models.Adjacent, "quadrature max_iter"),
    "Multinomial": (Multinomial, ""),
    "Sequential": (models.Sequential, "link direction quadrature max_iter"),
    "Boosting": (models.Boosting, "learning_rate max_iter"),
    "Ensemble": (models.Ensemble, "shrink_shares"),
    "GaussianProcess": (
        models.GaussianProcess,
        "kernel separate_lengths max_exact inducing max_iter",
    ),
    "ImmediateThreshold": (models.ImmediateThreshold, "alpha max_iter"),
    "OrdinalRidge": (models.OrdinalRidge, "alpha"),
    "SquaredThreshold": (models.SquaredThreshold, "alpha max_iter"),
    "Coefficients": (Coefficients, "family blocks values"),
    "Blocks": (Blocks, "n_cuts members"),
    "Block": (Block, "part kept constraint rank penalty"),
    "CumulativeFamily": (families.CumulativeFamily, "link"),
    "SequentialFamily": (families.SequentialFamily, "link"),
    "AdjacentFamily": (families.AdjacentFamily, ""),
    "MultinomialFamily": (families.MultinomialFamily, ""),
    "Aliases": (Aliases, "relations constants tolerances"),
    "Variance": (
        Variance,
        "covariance note why_wald reference design_effects problems smoothing_root",
    ),
    "Normal": (Normal, ""),
    "Withheld": (Withheld, "otherwise reason remedy gives_errors"),
    "FinishedTests": (FinishedTests, "errors df fmi saved_sampling saved_notes"),
    "AfterChoice": (
        AfterChoice,
        "estimates errors tested_errors df is_common saved_sampling saved_note",
    ),
    "Sampling": (Sampling, "n_tables n_clusters design_df has_failed_replicates unit"),
    "MethodNotes": (
        MethodNotes,
        "single joint without_errors if_pooled why_withheld remedy",
    ),
    "DesignBased": (DesignBased, "df has_failed_replicates lone"),
    "LoneEffects": (LoneEffects, "root directions"),
    "Rubin": (Rubin, "m complete_df size members"),
    "Survey": (
        Survey,
        "weights strata clusters fpc lonely replicates method rho scale mse df",
    ),
    "Satterthwaite": (Satterthwaite, "inflation changes most_df"),
    "SmallSample": (
        SmallSample,
        "n_units covariance inflation alone directions owners counts shares pool "
        "pool_squares pool_rank steps unit root floor is_bootstrap has_scores "
        "unadjusted",
    ),
    "RootCovariance": (RootCovariance, "root undefined flat nuisance further share"),
    "Inverse": (Inverse, "loadings diagonal neighbours undefined flat"),
    "BandedSandwich": (BandedSandwich, "bread whitened units cuts entries"),
    "Standardiser": (Standardiser, "kept mean sd"),
    "Process": (
        Process,
        "posterior log_evidence null_log_likelihood n_distinct n_searched converged",
    ),
    "Posterior": (Posterior, "kernel hyper anchors to_features mode root"),
    "Hyperparameters": (Hyperparameters, "amplitude lengths cuts"),
    "Sigmoids": (Sigmoids, "n_ranks slopes intercepts"),
    "Machines": (Machines, "c gamma vectors weights intercepts"),
    "Tree": (Tree, "children columns thresholds leaf_shares"),
    "Trees": (Trees, "roots children columns thresholds values depth"),
    "TreeFeatures": (Features, "normal_scores decorrelation pairs signs"),
    "Boosters": (
        Boosters,
        "features curves shares trees n_folds n_rounds is_cut_short gain",
    ),
    "NormalScores": (NormalScores, "knots scores"),
    "Summary": (Summary, "title facts tables notes"),
    "Table": (
        Table,
        "header rows title notes rules beside digits data indented spanners",
    ),
    "Note": (Note, "code fact remedy for_readers"),
    "Number": (Number, "value style fewer decimals error bold mark least"),
    "Span": (Span, "low high"),
    "PValue": (PValue, "value"),
    "Memory": (Memory, "transforms statistics"),
    "PatsyTransform": (PatsyTransform, "parts"),
    "Factor": (factors.Factor, "ordered levels labels excluded"),
    "WithContrast": (factors.WithContrast, "ordered levels labels excluded"),
    "Cut": (factors.Cut, "right include_lowest is_open_ended breaks as_numbers labels"),
    "Scale": (transforms.Scale, "centre spread"),
    "Poly": (transforms.Poly, "degree raw centre shifts norms"),
    "BSpline": (splines.BSpline, "degree intercept knots"),
    "NaturalSpline": (splines.NaturalSpline, "intercept knots unconstrained"),
    "RestrictedSpline": (RestrictedSpline, "knots"),
    "Smooth": (Smooth, "knots heights levels n_asked"),
    "Smoothing": (Smoothing, "strengths dispersions edf log_integral"),
    "RankShares": (RankShares, "shares"),
    "LikelihoodFit": (
        LikelihoodFit,
        "model coefficients undefined flat problems smoothing path",
    ),
    "LassoFit": (LassoFit, "model coefficients problems path"),
    "PenaltyPath": (PenaltyPath, "penalties slopes log_loss log_loss_error"),
    "FirthFit": (FirthFit, "model coefficients undefined problems"),
    "MixedFit": (
        MixedFit,
        "model coefficients undefined flat problems effects nodes is_settled sensitivities "
        "smoothing only_integrated",
    ),
    "GroupEffects": (
        GroupEffects,
        "order places variances cells to_user modes means covariance by_quadrature pooled",
    ),
    "ConditionalCovariance": (
        ConditionalCovariance,
        "residual slopes slope_groups regressors blocks block_starts",
    ),
    "MordFit": (MordFit, "model coefficients undefined"),
    "GaussianProcessFit": (GaussianProcessFit, "standardiser process"),
    "SVMFit": (SVMFit, "standardiser sigmoids machines"),
    "BoostingFit": (BoostingFit, "model standardiser boosters"),
    "LearnedEnsembleFit": (
        FiveMemberFit,
        "standardiser shares boosters processes linear defaults weights corrections",
    ),
    "ThreeMemberFit": (
        EnsembleFit,
        "standardiser shares boosters is_on_scores process additive defaults weights "
        "corrections",
    ),
    "Additive": (Additive, "smooths coefficients smoothing"),
    "EnsembleFit": (
        FixedEnsembleFit,
        "standardiser normal_scores decorrelation processes trees linear corrections "
        "weights sharpening",
    ),
}
TAGS = {kind: tag for tag, (kind, _) in RECORDS.items()}
WARNINGS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.OrdstatWarning)
}


def built(tag: str, values: dict[str, Any]) -> Any:
    kind, fields = RECORDS[tag]
    if is_dataclass(kind):  # its constructor checks the values
        return kind(**values)
    # The others learn in their constructors, so their state is set directly.
    record: Any = object.__new__(kind)
    vars(record).update({field: values[field] for field in fields.split()})
    return record
