"""How banks and estimators are named and coloured, the same in prose, tables and figures."""

from fnlhpc.wavelets.banks import NAMES, bank_class

# From the palette of Okabe and Ito, which the common kinds of colour blindness keep apart.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def colour_of(bank: str) -> str:
    """Return a bank's colour."""
    return _PALETTE[NAMES.index(bank) % len(_PALETTE)]


def estimator_label(name: str) -> str:
    """Return "SMHW (NN)" for "smhw/nn"."""
    bank, method = name.split("/")
    return f"{bank_class(bank).label} ({method.upper()})"
