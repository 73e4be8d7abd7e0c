"""R-style ordinal regression that predicts intervals of ranks.

Start with ``fit = ordstat.fit("y ~ x", data)`` and ``print(fit.summary())``.
``help(ordstat.Fit)`` lists all that a fit can do.

To get data
    `read` a file, or load an example with ``datasets.load``. `equal_frequency` makes
    ranks of a number, and `impute` fills in missing values.
To describe it
    `describe` gives the baseline table, `plot_shift` draws the ranks by group, and
    `plot_likert` draws the answers to several items.
To fit a model
    `fit` takes a model by name or from `models`, a design as a `Survey`, frequencies
    as `Counts`, and the options for missing values as `Impute`. `pool` combines fits to
    imputed tables, and `load` opens a saved one.
To report it
    `table` sets models side by side, for LaTeX, Word, HTML, Markdown or CSV.
To predict intervals of ranks
    The rules are `FBeta`, `Coverage`, `Utility`, `Point` and `Referral`. `decide` applies
    one to any probabilities.
To score and compare models
    `evaluate` scores one model, `compare` several, and `benchmark` several on many data
    sets. They split rows by `CrossValidation`, `Holdout` or `CrossTesting`. `wilcoxon`
    compares two samples, and `agreement` two graders.
    `sklearn` has the same tools for arrays.
To plan a trial
    `sample_size` and `power`.
"""

import lazy_loader

# __init__.pyi lists the names. Each loads on first use, so that --help answers at once.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# "from ordstat import *" must not replace the user's own sklearn.
__all__ = [name for name in _names if name not in ("__version__", "errors", "sklearn")]
