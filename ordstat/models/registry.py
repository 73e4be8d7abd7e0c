"""The names that ``model=`` accepts."""

from ordstat.errors import OptionError
from ordstat.models.base import Model
from ordstat.models.classifier import Classifier
from ordstat.models.cumulative.links import LINKS
from ordstat.models.cumulative.model import Cumulative
from ordstat.models.ensemble.model import Ensemble
from ordstat.models.gp.model import GaussianProcess
from ordstat.models.mord import families
from ordstat.models.svm.model import SVM
from ordstat.options import check_choice

MODELS: dict[str, Model] = {
    **{link: Cumulative(link) for link in LINKS},
    "all_threshold": families.AllThreshold(),
    "immediate_threshold": families.ImmediateThreshold(),
    "squared_threshold": families.SquaredThreshold(),
    "ordinal_ridge": families.OrdinalRidge(),
    "lad": families.LAD(),
    "svm": SVM(),
    "gp": GaussianProcess(),
    "ensemble": Ensemble(),
}


def as_model(model: object) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, type):
        raise OptionError(f"model= takes an instance: write {model.__name__}().")
    if type(model).__module__.startswith("mord."):
        raise OptionError(
            f"mord's {type(model).__name__} does not give calibrated probabilities by "
            'itself. Pass model="all_threshold", "immediate_threshold", '
            '"squared_threshold", "ordinal_ridge" or "lad", or the class of that name '
            "in ordstat.models."
        )
    if hasattr(model, "fit"):
        return Classifier.of(model)
    check_choice("model", model, MODELS)
    return MODELS[str(model)]
