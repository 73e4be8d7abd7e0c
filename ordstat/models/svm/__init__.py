"""The support vector machine, with posteriors as libsvm computes them."""
