"""Files of a_lm, as healpy.write_alm writes them: a table for each of T, E and B."""

from itertools import islice
from pathlib import Path

import numpy as np

from fnlhpc.config import units
from fnlhpc.errors import InputError
from fnlhpc.files import tables
from fnlhpc.files.maps import holds_alm
from fnlhpc.harmonics.alm import alm_size

# The sky's rms ΔT/T is 4e-5, and in kelvin it is only 2.7 times that: just mK and µK can be told.
_LARGEST_RMS = 2e-3


def read_alm(path: Path, *, lmax: int, field: str = "T") -> tuple[np.ndarray, str]:
    """Return the a_lm of "T", "E" or "B" up to `lmax` in healpy order, and the file's unit."""
    with tables.open_fits(path) as hdus:
        table, place = tables.first_table(hdus, path), "TEB".index(field)
        if (table := next(islice(tables.tables(hdus), place, None), None)) is None:
            raise InputError(
                f"{path}: it has no {('second', 'third')[place - 1]} table, for {field}; "
                f"give the a_lm of {('T and E', 'T, E and B')[place - 1]}"
            )
        if not holds_alm(table):
            raise InputError(
                f"{path}: the columns are not INDEX, REAL and IMAG; "
                "give a_lm as healpy.write_alm writes them"
            )
        names = table.columns.names[:3]
        index, real, imaginary = (tables.read_column(table, name, path) for name in names)
        label = tables.column_unit(table, names[1], hdus[0].header)
    # INDEX is l² + l + m + 1.
    l = np.sqrt(np.maximum(index - 1.0, 0)).astype(np.int64)
    m = index.astype(np.int64) - 1 - l * (l + 1)
    if l.max(initial=0) < lmax:
        raise InputError(
            f"{path}: the a_lm end at l = {l.max(initial=0)}, before lmax = {lmax}; lower sky.lmax"
        )
    used = (l >= 2) & (l <= lmax) & (m >= 0)
    alm = np.full(alm_size(lmax), np.nan, np.complex128)
    alm[[0, 1, lmax + 1]] = 0  # the monopole and dipole, which files may leave out
    alm[(m * (2 * lmax + 1 - m) // 2 + l)[used]] = (real + 1j * imaginary)[used]
    if missing := np.count_nonzero(~np.isfinite(alm)):
        raise InputError(
            f"{path}: {missing} a_lm up to lmax = {lmax} are missing or not finite; "
            "give every m from 0 to l"
        )
    return alm, label


def read_alm_uk(path: Path, *, lmax: int, t_cmb_k: float, field: str = "T") -> np.ndarray:
    """Return a simulation's complex64 a_lm in µK. Like Elsner & Wandelt's, they default to ΔT/T."""
    alm, label = read_alm(path, lmax=lmax, field=field)
    unit = units.parse_unit(label)
    if unit is None and not units.is_dimensionless(label or "1"):
        raise InputError(f"{path}: the unit {label!r} is unknown; give ΔT/T, K, mK or uK")
    if not unit and (rms := np.sqrt(np.sum(np.abs(alm) ** 2) / (2 * np.pi))) > _LARGEST_RMS:
        raise InputError(
            f"{path}: the sky's rms is {rms:.2g}, too large for ΔT/T; "
            "state their unit in TUNIT2, or divide them by the CMB temperature"
        )
    return (alm * (units.MICROKELVIN_PER[unit] if unit else t_cmb_k * 1e6)).astype(np.complex64)
