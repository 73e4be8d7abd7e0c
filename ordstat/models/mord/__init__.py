"""mord's five models, with calibrated posteriors and standard errors."""
