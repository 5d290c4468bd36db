"""Units of temperature, as the field spells them."""

import re

MICROKELVIN_PER = {"K": 1e6, "mK": 1e3, "uK": 1.0}
UNITS = '"K", "mK" or "uK" (thermodynamic)'

# What astropy does not know, and its own spelling. U+FFFD is a µ or ² from a Windows code page.
_SPELLINGS = {
    r"[${}]|\\(mathrm|rm|,)\s*": "",
    r"\[(.*?)\]": r"(\1)",
    r"(?<![a-z])([ncd]_?(?:el)?l|noise|tt)+(?=(milli|micro|mu|[umnµμ])?k)": r"\g<0> ",  # NlmK2
    r"[ ,_-]*(\((cmb|thermo\w*)\)|cmb|thermo(dynamic)?)": "",
    r"(\\?mu|micro|[µμ\ufffd]|\bu)[ _-]?(?=k)": "u",
    r"(milli|\bm)[ _-]?(?=k)": "m",
    r"nano[ _-]?(?=k)": "n",
    r"kelvins?": "K",
    r"([ ,_-]*squared|(?<=k)_?sq(?![a-z])|[²\ufffd]|\*\*2)": "^2",
    r"(?<=2)[ .*]?sr\b": "",
}
# In prose a bare K2 is a name, and 30 uK a figure. Neither is the unit of the numbers below.
_SQUARED_IN_PROSE = re.compile(
    r"(?:(?<=\()1[0e]\S* )?(?:1/\(?)?(?<![^\W_])"
    r"(?:[a-z]?k(?:_?rj)?\)?\^\(?-?2|[umn]k2|(?<=\()k2)(?:[ .*/-]?(?:arcmin|deg|hz)\S*)?",
    re.IGNORECASE,
)
_OTHER_IN_PROSE = re.compile(
    r"(?<![^\W_])(?<!\d )(?:[umn]K|(?<=\()(?:K|[un]k)(?=\))|[mM]?Jy)(?![a-z])\S*"
    r"|(?<![^\W_])(?<!\d )(?<!\.)mk(?![\w.]| [IV\d])"  # but not in a name, such as Mk II
    r"|(?i:dimensionless|T/T|(?:(?<=unit)|(?<=units))\s*[:=].+)"
)


def parse_unit(text: str, *, power: int = 1) -> str | None:
    """Return "K", "mK" or "uK" if `text` is that unit to this power, as "(K_CMB)^-2" is."""
    if text in MICROKELVIN_PER and power == 1:
        return text
    from astropy.units import Unit  # too slow to import for every configuration

    plain = re.sub(r"\((\w+)\)", r"\1", _respell(text))  # astropy has no powers of brackets
    unit = Unit(plain.lower().replace("k", "K"), parse_strict="silent")
    return next((name for name in MICROKELVIN_PER if unit == Unit(name) ** power), None)


def units_in_prose(text: str) -> list[str]:
    """Return the squared temperatures that a heading names, or else any other units."""
    plain = _respell(text)
    found = _SQUARED_IN_PROSE.findall(plain) or _OTHER_IN_PROSE.findall(plain)
    return [re.sub("[()]", "", unit).strip(" :=,.") for unit in found]


def is_dimensionless(text: str) -> bool:
    """Tell whether a unit says that the values are fractions of the CMB temperature."""
    return re.search(r"^1$|dimensionless|unitless|t ?/ ?t", text.casefold()) is not None


def is_other_quantity(text: str) -> bool:
    """Tell whether a unit is of antenna temperature or intensity, which no key can relabel."""
    return re.search("rj|antenna|rayleigh|jy", text.casefold()) is not None


def _respell(text: str) -> str:
    for spelling, replacement in _SPELLINGS.items():
        text = re.sub(spelling, replacement, text, flags=re.IGNORECASE)
    return text
