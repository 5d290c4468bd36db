"""The filter banks. Each is a module here with a class `BANK` that follows `bank.Bank`."""

from importlib import import_module
from typing import Any

# Best first: the headline is the network on the first of these that a run has.
NAMES = ("matched", "smhw", "hw")
# The Mexican hat's default. It is here so that the configuration can read it without NumPy.
SMHW_SCALES_ARCMIN = (
    2.9, 4.5, 6.9, 10.6, 16.3, 24.9, 38.3, 58.7, 90.1, 138.3, 212.3, 325.8, 500.0, 767.3,
)  # fmt: skip


def bank_class(name: str) -> Any:
    """Return the class of a bank: one of the `NAMES`, or such as "matched-E" for one field's."""
    return import_module(f"{__name__}.{name.partition('-')[0]}").BANK


def bank_fields(name: str, fields: str) -> str:
    """Return the fields that a bank measures, in a run that analyses "T", "E" or "TE"."""
    is_polarised = fields != "T" and bank_class(name).takes_polarisation
    return name.partition("-")[2] or (fields if is_polarised else "T")
