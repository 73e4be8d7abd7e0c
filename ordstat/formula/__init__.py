"""From a formula and a table to ranks and a design matrix that can be rebuilt."""
