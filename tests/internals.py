"""The parts of a fit that no public name shows."""

from ordstat.analysis.updating import updated_analysis
from ordstat.models.fitted_model import fit_model
from ordstat.prediction.drift import Drift
from ordstat.prediction.predict import designed
from ordstat.resampling.parts import Part


def predictor_of(fit):
    """The fitted model, which turns a design into probabilities."""
    return fit._fit.predictor


def rows_of(fit):
    """The design, ranks and weights that the model was fitted to."""
    return fit._fit.training_in_memory.rows


def design_of(fit, data, random=None):
    """The design of new rows."""
    return designed(fit._fit, data, random, Drift({}))[2]


def unfitted_rows(fit, formula):
    """The rows that another formula would be fitted to, without fitting it."""
    analysis = updated_analysis(fit._fit.analysis, {"formula": formula}, {})
    return analysis.frame.model_rows(analysis.formula, 0)[1]


def analysis_of(fit):
    """What a resampling scheme draws its cases from."""
    return fit._fit.analysis


def refitted_to_copies(fit, copies):
    """The model of a resample that draws each row so many times."""
    return fit_model(fit._fit.fitted.candidate, fit._fit.frame, Part.of(copies))[0]


def distribution_of(fit):
    """What a fit with impute= knows of its predictors."""
    return fit._fit.fitted.distribution
