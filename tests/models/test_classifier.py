import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import ordstat


def test_posteriors_are_the_classifiers_own_in_rank_order(data):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    names = ["w", "a", "q", "b"]
    fit = ordstat.fit(
        "t ~ x + z",
        data.assign(t=[names[r - 1] for r in data.y]),
        pipeline,
        levels=names,
    )
    assert not hasattr(pipeline, "classes_")
    x = data[["x", "z"]]
    assert_allclose(
        fit.predict_proba(), pipeline.fit(x, data.y).predict_proba(x), atol=1e-8
    )


def test_weights_too_large_to_repeat_go_to_sample_weight(data):
    weights = np.full(len(data), 10**6)
    fit = ordstat.fit("y ~ x", data, LogisticRegression(tol=1e-9), weights=weights)
    unpenalised = LogisticRegression(C=1e6, tol=1e-9).fit(data[["x"]], data.y)
    assert_allclose(
        fit.predict_proba(), unpenalised.predict_proba(data[["x"]]), atol=1e-5
    )
    with pytest.raises(
        ordstat.OrdstatError, match="KNeighborsClassifier takes no weights"
    ):
        ordstat.fit("y ~ x", data, KNeighborsClassifier(), weights=weights)


class Overconfident(LogisticRegression):
    def predict_proba(self, x):
        return 1.1 * super().predict_proba(x)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (LinearSVC(), "no predict_proba"),
        (LogisticRegression, r"LogisticRegression\(\)"),
        (LogisticRegression(C=-1), "LogisticRegression could not be fitted"),
        (Overconfident(), "Overconfident do not sum to one"),
    ],
)
def test_unusable_classifiers(model, words, data):
    with pytest.raises(ordstat.OrdstatError, match=words):
        ordstat.fit("y ~ x", data, model).predict(data)
