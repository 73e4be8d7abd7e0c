"""Classifiers that report on, or interfere with, the fits they are asked for."""

import os
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info


class Spy(ClassifierMixin, BaseEstimator):
    """Logs the first column of all it trains on and predicts, in this process."""

    log: ClassVar[list] = []

    def __init__(self, sharpness=1, refuses=None):
        self.sharpness = sharpness
        self.refuses = refuses

    def fit(self, x, y):
        if self.refuses is not None and self.refuses not in x[:, 0]:
            raise RuntimeError("my favourite row is missing")
        self.entry_ = {"trained": x[:, 0].copy(), "tested": None}
        Spy.log.append(self.entry_)
        self.classes_, counts = np.unique(y, return_counts=True)
        self.shares_ = counts**self.sharpness / (counts**self.sharpness).sum()
        return self

    def predict_proba(self, x):
        self.entry_["tested"] = x[:, 0].copy()
        return np.tile(self.shares_, (len(x), 1))

    def predict(self, x):
        return self.classes_[self.predict_proba(x).argmax(axis=1)]


class Saboteur(LogisticRegression):
    """Kills the first worker to reach a third fit, and notes each fit's threads."""

    def __init__(self, folder=None, kills=False):
        super().__init__()
        self.folder = folder
        self.kills = kills

    def fit(self, x, y):
        folder = Path(self.folder)
        threads = max(
            p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"
        )
        (folder / f"fit-{os.getpid()}-{threads}-{time.monotonic_ns()}").touch()
        if self.kills and len(list(folder.glob("fit-*"))) >= 3:
            try:
                (folder / "killed").touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        return super().fit(x, y)
