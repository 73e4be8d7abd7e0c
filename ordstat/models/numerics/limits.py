"""The sizes past which dense work on a model's parameters is refused."""

from ordstat.errors import LimitError, counted

MAX_RANKS, MAX_PARAMETERS = 100, 2_000


def check_size(n_parameters: int, what: str) -> None:
    if n_parameters > MAX_PARAMETERS:
        raise LimitError(
            f"{what} would need {n_parameters:,} parameters; the limit is {MAX_PARAMETERS:,}. "
            "Use fewer terms, or bin the response with equal_frequency()."
        )


def check_limits(title: str, n_ranks: int, n_parameters: int = 0) -> None:
    if n_ranks > MAX_RANKS or n_parameters > MAX_PARAMETERS:
        size = (
            counted(n_ranks, "rank")
            if n_ranks > MAX_RANKS
            else counted(n_parameters, "parameter")
        )
        raise LimitError(
            f"{title} takes at most {MAX_RANKS} ranks and {MAX_PARAMETERS:,} parameters, "
            f"not {size}. Use fewer terms, or bin the response with equal_frequency()."
        )
