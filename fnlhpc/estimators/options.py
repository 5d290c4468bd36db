"""How an estimator is to be trained."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keys of [network] and [analysis] that shape training.

    Parameters
    ----------
    hidden_nodes, classes, values_per_pair, stop
        As under [network].
    fnl_range : float or None
        The classes span ± this. None takes it from the expected error bar.
    normalisation, linear_term, theory_weights
        As under [analysis].
    seed : int
    shape : str
        Whose amplitude is measured. Any others are taken as zero.
    """

    hidden_nodes: int = 0
    classes: int = 9
    fnl_range: float | None = None
    values_per_pair: int = 20
    stop: Literal["held-out", "evidence"] = "held-out"
    normalisation: Literal["model", "own"] = "model"
    linear_term: bool = True
    theory_weights: bool = True
    seed: int = 0
    shape: str = "local"
