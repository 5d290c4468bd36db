"""Files for the tests to read, written with astropy and healpy and none of the package."""

from types import SimpleNamespace

import healpy as hp
import numpy as np
from astropy.io import fits

from fnlhpc.config.load import load_config
from fnlhpc.files.observed import read_channels, read_template
from fnlhpc.files.survey import SurveyFiles

NSIDE = 16
NPIX = 12 * NSIDE**2
SKY_UK = 100 * np.random.default_rng(0).standard_normal(NPIX)
MASK = np.abs(hp.pix2vec(NSIDE, np.arange(NPIX))[2] - 0.1) > 0.2

_FORMATS = {"f4": "E", "f8": "D", "i2": "I", "i4": "J", "i8": "K", "u1": "B", "b1": "L"}


def table(columns, *, unit=None, per_row=1, **cards):
    """Return a binary table. Cards that are None are left out."""
    hdu = fits.BinTableHDU.from_columns(
        [
            fits.Column(
                name,
                f"{per_row}{_FORMATS[values.dtype.str[1:]]}",
                unit=unit,
                array=values.reshape(-1, per_row),
            )
            for name, values in columns.items()
        ]
    )
    hdu.header.update({key: value for key, value in cards.items() if value is not None})
    return hdu


def write_map(path, columns, *, unit="uK", ordering="RING", **options):
    """Write RING values, or a dictionary of them, in the ordering that the header will state."""
    columns = columns if isinstance(columns, dict) else {"TEMPERATURE": columns}
    if ordering == "NESTED":
        npix = next(iter(columns.values())).size
        order = hp.nest2ring(hp.npix2nside(npix), np.arange(npix))
        columns = {name: values[order] for name, values in columns.items()}
    table(columns, unit=unit, ORDERING=ordering, **options).writeto(path, overwrite=True)
    return path


def make_config(channel=None, *, sky=None, **tables):
    """Return a configuration at NSIDE, by default with one perfect channel."""
    channels = channel if isinstance(channel, list) else [channel or {}]
    channels = [c if "beam" in c else {"beam_fwhm_arcmin": 0, **c} for c in channels]
    return load_config({"sky": {"nside": NSIDE, **(sky or {})}, "channel": channels, **tables})


def load_inputs(config):
    """Read every file of a configuration, as setting up a run does."""
    survey = SurveyFiles(config).instrument
    sky, template_uk = read_channels(config, survey), read_template(config, survey)
    return SimpleNamespace(survey=survey, sky=sky, template_uk=template_uk)


def load(channel=None, **tables):
    return load_inputs(make_config(channel, **tables))
