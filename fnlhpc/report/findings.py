"""The sentences that the learning curve and the architecture scan support."""

import math
from collections.abc import Sequence

from fnlhpc.estimators.calibration import Measured
from fnlhpc.result import Result, decimals_for, number

_SIGNIFICANT = 2.0  # combined standard errors
_LEAST_LOG_EVIDENCE = 1.0  # odds below e to 1 decide nothing, however well they are measured


def saturation(curve: Sequence[Result]) -> str:
    """Say from how many rows on σ stays within one Monte Carlo error of its last value."""
    if len(curve) < 2:
        return "there are too few training skies to tell where accuracy saturates."
    last = curve[-1]
    worse = [i for i, p in enumerate(curve) if p.sigma.value > last.sigma.value + last.sigma.error]
    margin = f"its Monte Carlo error ({last.sigma.error / last.sigma.value:.0%})"
    settled = f"σ is no more than {margin} above its value at {last.rows:,} rows"
    if not worse:
        return (
            f"accuracy has saturated by {curve[0].rows:,} rows, the fewest tried, where {settled}."
        )
    before, after = curve[worse[-1]], curve[worse[-1] + 1]
    if after is last:
        return (
            f"accuracy has not been seen to saturate. From {before.rows:,} to {last.rows:,} rows, "
            f"σ still falls by more than {margin}. More simulations may help."
        )
    return (
        f"accuracy saturates between {before.rows:,} and {after.rows:,} rows. From there on, "
        f"{settled}."
    )


def hidden_nodes(scan: Sequence[Result]) -> str:
    """Say whether the best network without hidden nodes beats the best with them."""
    sides = [[line for line in scan if bool(line.hidden_nodes) == has] for has in (False, True)]
    if not all(sides):
        return "the scan needs networks both with and without hidden nodes to compare them."
    plain, hidden = (min((line.sigma for line in side), key=_value) for side in sides)
    evidence = _difference(*(max((a.log_evidence for a in side), key=_value) for side in sides))
    by_sigma = _sign(_difference(hidden, plain))
    by_evidence = _sign(evidence, least=_LEAST_LOG_EVIDENCE)
    side = {1: "without", -1: "with"}
    if by_sigma and by_evidence == -by_sigma:
        verdict = "σ and the evidence disagree on hidden nodes"
    elif by_sigma:
        verdict = f"a network {side[by_sigma]} hidden nodes does best"
    elif by_evidence:
        verdict = f"σ is alike, and the evidence favours a network {side[by_evidence]} hidden nodes"
    else:
        verdict = "hidden nodes make no measurable difference"
    decimals = decimals_for(plain.value)
    return (
        f"{verdict}. The best σ is {_with_error(plain, decimals)} without them and "
        f"{_with_error(hidden, decimals)} with them; leaving them out changes the best ln "
        f"evidence by {_with_error(evidence, 1, signed=True)}."
    )


def _value(figure: Measured) -> float:
    return figure.value


def _difference(first: Measured, second: Measured) -> Measured:
    return Measured(first.value - second.value, math.hypot(first.error, second.error))


def _sign(difference: Measured, *, least: float = 0.0) -> int:
    threshold = max(_SIGNIFICANT * difference.error, least)
    return int(difference.value > threshold) - int(difference.value < -threshold)


def _with_error(figure: Measured, decimals: int, *, signed: bool = False) -> str:
    return (
        f"{number(figure.value, decimals, signed=signed)}\xa0±\xa0{number(figure.error, decimals)}"
    )
