"""The usual spellings of units, pixel orderings and frames. Each parser returns None for others."""

import re

MICROKELVIN_PER = {"K": 1e6, "mK": 1e3, "uK": 1.0}
UNITS = '"K", "mK" or "uK" (thermodynamic)'
ORDERINGS = '"RING" or "NESTED"'
FRAMES = '"galactic", "ecliptic" or "equatorial"'

_PREFIXES = {
    "": "K",
    **dict.fromkeys(("m", "milli"), "mK"),
    **dict.fromkeys(("u", "mu", "μ", "micro"), "uK"),
}
_ORDERINGS = {"ring": "RING", "nest": "NESTED", "nested": "NESTED"}
_FRAMES = {
    **dict.fromkeys(("g", "gal", "galactic"), "galactic"),
    **dict.fromkeys(("e", "ecl", "ecliptic"), "ecliptic"),
    **dict.fromkeys(("c", "q", "equ", "celestial", "equatorial", "icrs", "fk5"), "equatorial"),
}


def parse_unit(text: str) -> str | None:
    """Return "K", "mK" or "uK" for spellings such as "K_CMB", "µK" or "mK, thermodynamic"."""
    letters = re.sub(r"[\W_]", "", text.casefold())  # also folds the micro sign into mu
    match = re.fullmatch(r"(.*?)k(?:elvins?)?(?:cmb|thermo(?:dynamic)?)*", letters)
    return _PREFIXES.get(match[1]) if match and "/" not in text else None


def parse_squared_unit(text: str) -> str | None:
    """Return the unit whose square this is, for spellings such as "uK^2" or "(K_CMB)**2"."""
    root, squares = re.subn("[2²]", "", text)
    return parse_unit(root) if squares == 1 else None


def is_other_quantity(text: str) -> bool:
    """Tell whether a unit is of antenna temperature or intensity, which no key can relabel."""
    return re.search("rj|antenna|rayleigh|jy", text.casefold()) is not None


def parse_ordering(text: str) -> str | None:
    """Return "RING" or "NESTED"."""
    return _ORDERINGS.get(text.strip().casefold())


def parse_frame(text: str) -> str | None:
    """Return "galactic", "ecliptic" or "equatorial"."""
    return _FRAMES.get(text.strip().casefold())
