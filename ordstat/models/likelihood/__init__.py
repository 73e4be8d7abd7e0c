"""The one likelihood under the cumulative, adjacent, sequential and multinomial models.

A row has a linear predictor at each threshold ``j``::

    eta[j] = (cuts[j] + w'varying[j] - x'slopes - offset) / exp(s'scales)

`blocks` says how a model's parameters make those coefficients, and a `Family` turns the
predictors into the row's probability. `objective` adds the rows up, and `solve` finds the
maximum.
"""
