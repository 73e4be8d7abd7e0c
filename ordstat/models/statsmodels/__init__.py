"""A cumulative link as statsmodels' ``OrderedModel``, for those who want its methods."""
