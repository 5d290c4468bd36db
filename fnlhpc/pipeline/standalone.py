"""The wavelet statistics and the classifier on their own, for plain arrays."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator, ValidationError

from fnlhpc.config.load import load_config
from fnlhpc.config.messages import explain_invalid
from fnlhpc.config.schema import MIN_LMAX, SMHW_SCALES_ARCMIN, NetworkTable
from fnlhpc.config.values import Integer
from fnlhpc.errors import InputError
from fnlhpc.estimators.data import Options
from fnlhpc.estimators.network import probabilities
from fnlhpc.estimators.preconditioning import partly_whitened_basis
from fnlhpc.estimators.rows import Rows, class_centres
from fnlhpc.estimators.trajectory import Training
from fnlhpc.pipeline.arguments import (
    Array,
    FiniteArray,
    Numbers,
    Seed,
    Threads,
    checked,
    finite_array,
)
from fnlhpc.pipeline.banks import hw_levels
from fnlhpc.pipeline.observed import read_sky
from fnlhpc.sky.instrument import Instrument
from fnlhpc.theory.triples import all_triples
from fnlhpc.wavelets import healpix
from fnlhpc.wavelets.analyser import Design, analyse, build_analyser
from fnlhpc.wavelets.smhw import smhw_windows

_HELD_OUT_ONE_IN = 10


def _name_or_windows(wavelet: Any) -> str | np.ndarray:
    if isinstance(wavelet, str):
        if wavelet not in ("smhw", "hw"):
            raise ValueError(f'should be "smhw", "hw" or windows, not {wavelet!r}')
        return wavelet
    windows = np.atleast_2d(finite_array(wavelet))
    if windows.ndim != 2 or windows.shape[1] <= MIN_LMAX:
        raise ValueError(
            f"has shape {windows.shape}; give (filters, lmax + 1) windows, with lmax at least "
            f"{MIN_LMAX}"
        )
    if not windows[:, 2:].any(axis=1).all():
        raise ValueError("has a window that is zero from l = 2 up; remove it")
    return windows


_Wavelet = Annotated[Any, PlainValidator(_name_or_windows)]


@contextmanager
def _naming_arguments() -> Iterator[None]:
    """A run's checks serve here too. Their keys end in the names of the arguments."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"^configuration: |\bsky\.(?=\w)|analysis\.smhw_|\[\d+\]", "", str(error))
        raise InputError(re.sub(r"^(the )?array\b", "sky", message)) from None


def _binary_scale(values: np.ndarray) -> np.ndarray:
    """The kernels cube in float32, so rows are brought to order one. A power of two is exact."""
    return 2.0 ** np.frexp(np.maximum(values.max(axis=-1), -values.min(axis=-1)))[1]


class WaveletStatistics:
    """Turns RING maps into the cubic statistics of Casaponsa et al. (2011), eq. 1.

    Parameters
    ----------
    wavelet : "smhw", "hw", or the (filters, lmax + 1) windows of any isotropic bank
    lmax
        The last multipole. By default 2 nside for "smhw" and the end of any windows, while "hw"
        takes the pixels as they are.
    mask : (npix,) boolean in RING order, true where the sky is kept
    scales_arcmin : the scales of "smhw"; by default the paper's 14

    Attributes
    ----------
    triples : (statistics, 3)
        The wavelet maps in each statistic.
    """

    @_naming_arguments()
    @checked
    def __init__(
        self,
        nside: Integer,
        wavelet: _Wavelet = "smhw",
        *,
        lmax: Integer | None = None,
        mask: FiniteArray | None = None,
        scales_arcmin: Numbers | None = None,
        threads: Threads = 1,
    ) -> None:
        bank = None if isinstance(wavelet, str) else wavelet
        self._name = wavelet if bank is None else "smhw"
        if scales_arcmin and (bank is not None or self._name == "hw"):
            raise InputError('scales_arcmin belongs to the wavelet "smhw"; leave it out')
        if bank is not None:
            if lmax not in (None, last := bank.shape[1] - 1):
                raise InputError(
                    f"lmax is {lmax}, but the windows of wavelet end at l = {last}; leave it out"
                )
            lmax = last
        scales = scales_arcmin or SMHW_SCALES_ARCMIN
        config = load_config(
            {
                "sky": {"nside": nside, "lmax": lmax},
                "channel": {"beam_fwhm_arcmin": 0},
                "analysis": {"wavelets": [self._name], "smhw_scales_arcmin": scales},
            }
        )
        mask = np.ones(12 * nside**2, bool) if mask is None else mask
        if mask.shape != (12 * nside**2,) or not np.isin(mask, (0, 1)).all():
            raise InputError(f"mask should hold {12 * nside**2} values, each true or false")
        is_cut = lmax is not None
        lmax, levels = config.lmax_at(nside), hw_levels(config.analysis, nside, mask)
        if bank is None and not levels:
            bank = smhw_windows(scales, lmin=2, lmax=lmax)
        self.triples = healpix.triples(levels) if bank is None else all_triples(len(bank))
        self._gains = np.ones(self.triples.max() + 1) if bank is None else _binary_scale(bank)
        self._instrument, self._threads = Instrument(nside, mask.astype(bool), ()), threads
        design = Design(
            nside=nside,
            lmax=lmax,
            mask=self._instrument.mask,
            noise_pattern=np.zeros(1, np.float32),
            windows={} if bank is None else {self._name: bank / self._gains[:, None]},
            hw_levels=levels,
            noise_energy=None,
            band_edges=np.array([2, lmax + 1]),
            hw_window=1.0 * (np.arange(lmax + 1) >= 2) if levels and is_cut else None,
        )
        self._analyser = build_analyser(design)

    @_naming_arguments()
    @checked
    def moments(self, sky: Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the (statistics,) third moments and the (maps,) variances, in the map's unit."""
        values = read_sky(sky, self._instrument, unit="uK").values_uk
        if not np.ptp(values[self._instrument.mask]):
            raise InputError("sky has one value in every kept pixel, so it has no statistics")
        unit = _binary_scale(values)
        record = analyse(self._analyser, [values / np.float32(unit)], nthreads=self._threads)
        cubic, variance = (record[f"{self._name}/{part}"][0] for part in ("cubic", "variance"))
        gains = unit * self._gains
        return cubic * gains[self.triples].prod(axis=1), variance * gains**2

    def __call__(self, sky: Array) -> np.ndarray:
        """Return the (statistics,) third moments over the map's own dispersions."""
        cubic, variance = self.moments(sky)
        return cubic / np.sqrt(variance[self.triples].prod(axis=1))


class Classifier:
    """The maximum-entropy network, trained on (rows, inputs) statistics and their true f_NL.

    Parameters
    ----------
    skies : (rows,)
        Labels that rows share if they come from one realisation. One in ten is held out, whole, to
        choose where training stops.

    Attributes
    ----------
    centres : (classes,)
        The f_NL of each class. The classes span ± the largest |f_NL|.
    trajectory
        The course of training.
    """

    @checked
    def __init__(
        self,
        statistics: FiniteArray,
        fnl: FiniteArray,
        *,
        skies: Array,
        classes: Integer = 9,
        hidden_nodes: Integer = 0,
        seed: Seed = 0,
    ) -> None:
        if statistics.ndim != 2 or not fnl.shape == skies.shape == statistics.shape[:1]:
            raise InputError(
                f"statistics, fnl and skies have shapes {statistics.shape}, {fnl.shape} and "
                f"{skies.shape}; give (rows, inputs), (rows,) and (rows,)"
            )
        if not np.ptp(fnl):
            raise InputError("fnl is the same in every row, so there is nothing to learn")
        try:
            NetworkTable(classes=classes, hidden_nodes=hidden_nodes)
        except ValidationError as error:
            raise InputError(explain_invalid(error)) from None

        parents = _number_skies(skies)
        held, extent = parents % _HELD_OUT_ONE_IN == 0, float(np.abs(fnl).max())
        if not np.ptp(statistics[~held], axis=0).any():
            raise InputError("statistics are the same in every row, so there is nothing to learn")
        self._mean = statistics[~held].mean(axis=0)
        self._basis = partly_whitened_basis(np.atleast_2d(np.cov(statistics[~held].T)))
        train, held_out = (
            Rows(self._project(statistics[rows]), fnl[rows] / extent, len(np.unique(parents[rows])))
            for rows in (~held, held)
        )
        options = Options(hidden_nodes=hidden_nodes, classes=classes, seed=seed)
        training = Training(train, held_out, options, fnl_range=extent)
        self._layers, self.trajectory = training.layers(), training.trajectory
        self.centres = extent * class_centres(classes)

    @checked
    def probabilities(self, statistics: FiniteArray) -> np.ndarray:
        """Return the (rows, classes) probabilities, eq. 4."""
        rows = np.atleast_2d(statistics)
        if rows.shape[1:] != self._mean.shape:
            raise InputError(
                f"statistics has shape {statistics.shape}; give (rows, {self._mean.size}), as in "
                "training"
            )
        return probabilities(self._layers, self._project(rows))

    def raw_fnl(self, statistics: FiniteArray) -> np.ndarray:
        """Return the (rows,) posterior means, eq. 6. They shrink toward zero: calibrate them."""
        return self.probabilities(statistics) @ self.centres

    def _project(self, inputs: np.ndarray) -> np.ndarray:
        return ((inputs - self._mean) @ self._basis).astype(np.float32)


def _number_skies(skies: np.ndarray) -> np.ndarray:
    """Return each row's sky, counted from 0."""
    if not all(isinstance(s, str | int | float) and s == s for s in skies.tolist()):
        raise InputError("skies should label every row with a number or a string")
    labels, parents = np.unique(np.array(skies.tolist()), return_inverse=True)
    if len(labels) < 2 * _HELD_OUT_ONE_IN:
        raise InputError(f"skies names {len(labels)} skies; give at least {2 * _HELD_OUT_ONE_IN}")
    return parents
