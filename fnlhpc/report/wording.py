"""How names and numbers are written, the same in prose, tables and figures."""

import math

WAVELETS = {"matched": "Matched filters", "smhw": "SMHW", "hw": "HEALPix wavelet"}
OPEN_END = (
    "An end at ∞ is open: the scatter grows so fast with f_NL that no value there is excluded."
)
_SHORT_WAVELETS = {"matched": "Matched", "smhw": "SMHW", "hw": "HW"}


def estimator_label(name: str) -> str:
    """Return "SMHW (NN)" for "smhw/nn"."""
    wavelet, method = name.split("/")
    return f"{_SHORT_WAVELETS[wavelet]} ({method.upper()})"


def decimals_for(sigma: float) -> int:
    """Return the decimals that give σ three significant figures."""
    return max(2 - math.floor(math.log10(sigma)), 0) if sigma > 0 else 1


def interval_ends(ends: list[float | None], decimals: int) -> list[str]:
    """Return an interval's two ends, where None is an open one."""
    return [
        f"{sign}∞" if end is None else number(end, decimals)
        for sign, end in zip("−+", ends, strict=True)
    ]


def number(value: float, decimals: int, *, signed: bool = False) -> str:
    """Return a number with a true minus sign, which zero never has."""
    return f"{value:{'+' if signed else ''}z.{decimals}f}".replace("-", "−")
