"""Multiple imputation by chained equations, plain or compatible with a model."""
