"""A frozen specification of formula, model and rule, and running it on a sample."""
