"""Beams, transfer functions and noise spectra, judged at the multipoles in use."""

import re
from pathlib import Path

import numpy as np

from fnlhpc.config import units
from fnlhpc.errors import InputError
from fnlhpc.files.curves import Curve, is_named, read_curve

_BEAM_COLUMNS = ("intbeam", "(beam|bls?)(tt?)?|btt?", "temperature|tt?")
_TRANSFER_COLUMNS = ("(transfer(function)?|tf|[tf]ls?)(tt?)?", "temperature|tt?")
_NOISE_COLUMNS = (
    "(nls?|noise)(tt?)?|ntt?",
    ".*noise.*|nl.*|n",  # before a C_l beside it, which is then the signal
    "temperature(cl)?",  # healpy's C-T is curl × temperature
    "(cls?|c)?tt?|cls?",
    "dls?(tt)?|dtt",
)
_SAYS_DL = re.compile(
    r"\bD_?\\?(l|ell|ℓ|tt)(\b|_|tt)|(l|ℓ)\s*\*?\s*\(\s*\\?(l|ell|ℓ)\s*\+\s*1\s*\)", re.IGNORECASE
)
_SAYS_SQUARED = re.compile(
    r"\b(b_?\\?(l|ell|ℓ|\(l\))?|beam)[)|]?(\^2|\*\*2|[²\ufffd]|[ _]?sq)|\bb_?l_?2\b|\bw_?(el)?l\b"
    r"|squared beam",
    re.IGNORECASE,
)
_SAYS_FUNCTION = re.compile(r"sqrt|log|^1/|^inv|/\(?b|deconv", re.IGNORECASE)
_UK2_PER = {"uK^2": 1.0, "mK^2": 1e6, "K^2": 1e12, "dimensionless": 2.7255e6**2}
# From 0.2 µK·arcmin to far above COBE. A level in K², read as µK², falls below.
_PLAUSIBLE_NOISE_UK2 = (3e-9, 1e6)


def read_beam(
    path: Path,
    *,
    lmax: int,
    lmin: int = 2,
    nside: int = 0,
    form: str | None = None,
    table: str | int | None = None,
    column: str | int | None = None,
    key: str = "beam",
) -> np.ndarray:
    """Return b_l from l = 0 to the end of the file, checked to be positive from `lmin` to `lmax`.

    `form` is "b_l", "b_l^2", or None for b_l unless the file says otherwise.
    """
    curve = read_curve(path, _BEAM_COLUMNS, key=key, table=table, column=column)
    label = curve.name if is_named(curve.name, *_BEAM_COLUMNS) else curve.name + " " + curve.heading
    if any(units.parse_unit(unit, power=2) for unit in units.units_in_prose(curve.unit or label)):
        raise InputError(f"{path}: its unit is a squared temperature, as no beam's is; give b_l")
    if form is None and _SAYS_SQUARED.search(re.sub("[${}]", "", f"{label} {curve.unit}")):
        raise InputError(
            f'{path}: the header speaks of a squared beam; set {key}_form to "b_l^2" or "b_l"'
        )
    beam = _fill(curve.values, path, lmin=lmin, lmax=max(lmax, 3 * nside - 1))
    if beam.size <= lmax:
        raise InputError(
            f"{path}: the beam ends at l = {beam.size - 1}, before lmax = {lmax}; "
            "lower sky.lmax, or give a longer beam"
        )
    if (bad := lmin + np.flatnonzero(beam[lmin : lmax + 1] <= 0)).size:
        raise InputError(
            f"{path}: the beam is {beam[bad[0]]:g} at l = {bad[0]}, and must be positive from "
            f"lmin = {lmin} to lmax = {lmax}; raise sky.lmin or lower sky.lmax"
        )
    beam[:2] = np.where(beam[:2] > 0, beam[:2], beam[2])
    beam = np.sqrt(np.maximum(beam, 0)) if form == "b_l^2" else beam
    return beam / _beam_scale(beam, path, has_low_l=bool(np.isfinite(curve.values[2])))


def read_transfer(
    path: Path,
    size: int,
    *,
    lmin: int,
    lmax: int,
    form: str,
    table: str | int | None,
    column: str | int | None,
    key: str,
) -> np.ndarray:
    """Return a transfer function's (size,) amplitude. Beyond the file it keeps its last value.

    `form` is "amplitude" or "power". It may be zero on the largest scales, which a filter removes.
    """
    curve = read_curve(path, _TRANSFER_COLUMNS, key=key, table=table, column=column)
    values = _fill(curve.values, path, lmin=lmin, lmax=lmax)
    if values.size <= lmax:
        raise InputError(
            f"{path}: the transfer function ends at l = {values.size - 1}, before lmax = {lmax}; "
            "extend it, with ones if nothing is filtered there"
        )
    used = values[lmin : lmax + 1]
    if used.min() < 0 or not 0.1 < used.max() < 2:
        raise InputError(
            f"{path}: the transfer function runs from {used.min():g} to {used.max():g}; "
            "give the share that filtering keeps, from 0 to about 1"
        )
    values = values.take(np.arange(size), mode="clip").clip(min=0)
    return np.sqrt(values) if form == "power" else values


def read_noise_spectrum_uk2(
    path: Path,
    *,
    nside: int,
    lmin: int = 2,
    form: str | None = None,
    unit: str | None = None,
    table: str | int | None = None,
    column: str | int | None = None,
    key: str = "noise_spectrum",
) -> np.ndarray:
    """Return N_l in µK² from l = 0 to the end of the file, which is at least 3 nside - 1.

    `form` is "N_l", "D_l" for l(l+1) N_l / 2π, or None for N_l unless it looks like D_l.
    """
    curve = read_curve(path, _NOISE_COLUMNS, key=key, table=table, column=column)
    if form is None and _SAYS_FUNCTION.search(curve.name):
        raise InputError(
            f"{path}: by its name, {curve.name} is not the map's N_l; give N_l as it is in the "
            f'map, not divided by the beam, or set {key}_form = "N_l" if it is'
        )
    values, l = curve.values * _UK2_PER[_unit(curve, unit, path, key)], np.arange(curve.values.size)
    if (bad := l[(values < 0) & (l >= lmin) & (l < 3 * nside)]).size:
        raise InputError(f"{path}: the noise spectrum is negative at l = {bad[0]}; smooth it")
    values[~np.isfinite(values) | (values < 0)] = np.nan
    if form == "D_l":
        values = 2 * np.pi * values / np.maximum(l * (l + 1), 1) * (l > 0)
    values[:2] = np.nan_to_num(values[:2])
    spectrum = _fill(values, path, lmin=lmin, lmax=3 * nside - 1)
    if spectrum.size < 3 * nside:
        raise InputError(
            f"{path}: the noise spectrum ends at l = {spectrum.size - 1}, but maps at nside "
            f"{nside} hold noise up to l = {3 * nside - 1}; extend it (with zeros, if the map has "
            "no noise there)"
        )
    label = re.sub("[${}]", "", f"{curve.name} {curve.heading}")
    if form is None and (_SAYS_DL.search(label) or _grows_like_dl(values[: 3 * nside])):
        raise InputError(
            f"{path}: this looks like D_l = l(l+1) N_l / 2π, by its header or its growth; "
            f'set {key}_form to "D_l" or "N_l"'
        )
    if unit is None:
        _require_plausible(spectrum[lmin : 3 * nside], path, key)
    return spectrum


def _fill(values: np.ndarray, path: Path, *, lmin: int, lmax: int) -> np.ndarray:
    """Refuse a gap from `lmin` to `lmax`. One elsewhere takes the next value that is known."""
    known = np.flatnonzero(np.isfinite(values))
    l = np.arange(known.max(initial=-1) + 1)
    if (missing := np.setdiff1d(l[lmin : lmax + 1], known)).size:
        start = known[known >= 2][0]
        fix = f"set sky.lmin = {start}, or " if start > lmin else ""
        raise InputError(
            f"{path}: l = {missing[0]} has no finite value; {fix}give one for every l, unbinned"
        )
    return values[known[np.searchsorted(known, l)]]


def _beam_scale(beam: np.ndarray, path: Path, *, has_low_l: bool) -> float:
    """Return b_0 for a beam in other units, such as steradians, and 1 for any other."""
    peak = beam.max()
    is_plain_beam = has_low_l and beam[:3].min() > 0.95 * peak  # a filter is small at low l
    if 0.8 < beam[2] < 1.2 or (0.8 if is_plain_beam else 0.1) < peak < 1.2:
        return 1.0
    # Nearer to 1, the factor may be a gain that the map shares.
    if is_plain_beam and beam[-1] < beam[0] and not 0.1 < peak < 10:
        return float(beam[0])
    raise InputError(f"{path}: the beam peaks at {peak:g}; give b_l normalised to 1")


def _unit(curve: Curve, given: str | None, path: Path, key: str) -> str:
    """Return the unit that the file states, or else the key's, or else µK²."""
    labels = [curve.unit] if curve.unit else units.units_in_prose(f"{curve.name} {curve.heading}")
    stated = set(map(_unit_name, labels))
    known = stated & set(_UK2_PER)
    if any(map(units.is_other_quantity, stated)) or (given and known and given not in known):
        raise InputError(
            f"{path}: the header's unit is {' or '.join(labels)}, not {given or 'K_CMB^2'}; "
            f"convert the values, or correct the header or {key}_unit"
        )
    if given is None and (len(stated) > 1 or stated != known):
        raise InputError(
            f"{path}: the header does not give one clear unit of N_l ({', '.join(labels)}); "
            f"if the values are in one of {', '.join(_UK2_PER)}, set {key}_unit"
        )
    return given or next(iter(stated), "uK^2")


def _unit_name(label: str) -> str:
    if name := units.parse_unit(label, power=2):
        return f"{name}^2"
    return "dimensionless" if units.is_dimensionless(label) else label


def _require_plausible(spectrum_uk2: np.ndarray, path: Path, key: str) -> None:
    lowest, highest = _PLAUSIBLE_NOISE_UK2
    # Only the first multipoles, since smoothing may empty the others.
    level = np.median(spectrum_uk2[spectrum_uk2 > 0][:50]) if spectrum_uk2.any() else lowest
    if not lowest <= level <= highest:
        raise InputError(
            f"{path}: N_l reads as about {level:.2g} µK², which no instrument has; "
            f"set {key}_unit to the file's unit, one of {', '.join(_UK2_PER)}"
        )


def _grows_like_dl(values: np.ndarray) -> bool:
    """White noise written as D_l grows as l². No N_l of a map grows as l from its first rows."""
    l = 2 + np.flatnonzero(np.isfinite(values[2:]))
    low, high = l[:5], l[l >= min(10 * l[0], l[-1] - 3)][:50]
    growth = 10 if l[0] == 2 else max(np.median(high) / np.median(low), 2)
    return bool(np.median(values[high]) > growth * np.median(values[low]) > 0)
