"""Arrays in a configuration. Each becomes a file, and is read, checked and kept as one is."""

import glob
import hashlib
import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table

from fnlhpc.config.load import ConfigSource, load_config
from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.files.atomic import write_atomically
from fnlhpc.files.grid import nside_of
from fnlhpc.harmonics.alm import alm_lmax, alm_size, multipoles, orders

Files = dict[Path, Callable[[], bytes]]

# For each key that names a file: what it holds, and the key beside it that gives its ordering.
_KEYS = {
    "mask": ("map", "mask_ordering"),
    "template": ("map", "template_ordering"),
    **dict.fromkeys(("map", "hits", "variance"), ("map", "ordering")),
    **dict.fromkeys(("beam", "noise_spectrum"), ("curve", "")),
    **dict.fromkeys(("maps", "noise_maps"), ("maps", "ordering")),
    **dict.fromkeys(("alm_gaussian", "alm_nongaussian"), ("a_lm", "")),
}
_SHAPES = {
    "map": "(12 nside²,)",
    "curve": "(multipoles,)",
    "maps": "(skies, 12 nside²)",
    "a_lm": "(skies, n), in healpy's order",
}


def without_arrays(tables: Any, folder: Path, files: Files) -> Any:
    """Return tables as a TOML file would give them, adding to `files` those that they now name."""
    if isinstance(tables, np.generic | np.ndarray):
        return tables.tolist()
    if isinstance(tables, list | tuple | range):
        return [without_arrays(entry, folder, files) for entry in tables]
    if not isinstance(tables, Mapping):
        return tables
    return {
        key: _as_files(key, value, tables, folder, files)
        if key in _KEYS and isinstance(value, np.ndarray | list | tuple)
        else without_arrays(value, folder, files)
        for key, value in tables.items()
    }


def scratch_config(source: ConfigSource) -> tuple[Config, TemporaryDirectory[str]]:
    """Return a configuration, and the folder that holds its arrays for as long as it is kept."""
    scratch, files = TemporaryDirectory(), Files()
    config = load_config(without_arrays(source, Path(scratch.name), files))
    for path, content in files.items():
        write_atomically(path, content(), staging=path.parent)
    return config, scratch


def _as_files(key: str, value: Any, table: Mapping[str, Any], folder: Path, files: Files) -> str:
    kind, ordering_key = _KEYS[key]
    rows, is_stack = _rows(key, value, kind), kind in ("maps", "a_lm")
    ordering = str(table.get(ordering_key) or "RING")
    digest = hashlib.sha256(f"{ordering} {rows.dtype} {rows.shape}".encode())
    digest.update(rows.data)
    stem = folder / f"{key}-{digest.hexdigest()[:16]}"
    if is_stack:
        files |= {
            stem / f"{n}.fits": partial(_content, kind, row, ordering) for n, row in enumerate(rows)
        }
        return f"{glob.escape(str(stem))}/*.fits"
    path = stem.with_suffix(".txt" if kind == "curve" else ".fits")
    files[path] = partial(_content, kind, rows, ordering)
    return str(path)


def _rows(key: str, value: Any, kind: str) -> np.ndarray:
    """Return the array as floats, with NaN where it is masked."""
    number = {"curve": np.float64, "a_lm": np.complex128}.get(kind, np.float32)
    with suppress(ValueError, TypeError, IndexError):
        rows: np.ndarray = np.ma.filled(
            np.ma.asarray(value).astype(number, casting="same_kind"), np.nan
        )
        size = rows.shape[-1]
        fits_kind = {"curve": size, "a_lm": size == alm_size(alm_lmax(rows))}.get(
            kind, nside_of(size)
        )
        if fits_kind and rows.size and rows.ndim == 1 + (kind in ("maps", "a_lm")):
            return np.ascontiguousarray(rows)
    raise InputError(f"{key} should be a file's name, or numbers of shape {_SHAPES[kind]}")


def _content(kind: str, values: np.ndarray, ordering: str) -> bytes:
    content = io.BytesIO()
    if kind == "curve":
        np.savetxt(content, np.column_stack([np.arange(values.size), values]), fmt="%.17g")
        return content.getvalue()
    columns = {"VALUE": values}
    if kind == "a_lm":
        l, m = multipoles(alm_lmax(values)), orders(alm_lmax(values))
        columns = {"INDEX": l * l + l + m + 1, "REAL": values.real, "IMAG": values.imag}
    table = fits.BinTableHDU(Table(columns))
    table.header["ORDERING"] = ordering
    table.writeto(content)
    return content.getvalue()
