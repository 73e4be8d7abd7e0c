"""The same machinery, for arrays and scikit-learn estimators."""

from ordstat.sklearn.assessment import Assessment, assess, cross_testing
from ordstat.sklearn.classifier import IntervalClassifier
from ordstat.sklearn.scorers import interval_scorer

__all__ = [
    "Assessment",
    "IntervalClassifier",
    "assess",
    "cross_testing",
    "interval_scorer",
]
