"""The wavelet statistics and the classifier on their own, for plain arrays."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fnlhpc.config.load import load_config
from fnlhpc.config.schema import SMHW_SCALES_ARCMIN, NetworkTable
from fnlhpc.errors import InputError
from fnlhpc.estimators.data import Options
from fnlhpc.estimators.network import probabilities
from fnlhpc.estimators.preconditioning import partly_whitened_basis
from fnlhpc.estimators.rows import Rows, class_centres
from fnlhpc.estimators.trajectory import Training
from fnlhpc.pipeline.banks import hw_levels
from fnlhpc.pipeline.observed import read_sky
from fnlhpc.sky.instrument import Instrument
from fnlhpc.theory.triples import all_triples
from fnlhpc.wavelets import healpix
from fnlhpc.wavelets.analyser import Design, analyse, build_analyser
from fnlhpc.wavelets.smhw import smhw_windows

_HELD_OUT_ONE_IN = 10


class WaveletStatistics:
    """Turns RING maps into the cubic statistics of Casaponsa et al. (2011), eq. 1.

    Parameters
    ----------
    wavelet : "smhw", "hw", or the (filters, lmax + 1) windows of any isotropic bank
    mask : (npix,) boolean in RING order, true where the sky is kept

    Attributes
    ----------
    triples : (statistics, 3)
        The wavelet maps in each statistic.
    """

    def __init__(
        self,
        nside: int,
        wavelet: Literal["smhw", "hw"] | np.ndarray = "smhw",
        *,
        lmax: int | None = None,
        mask: np.ndarray | None = None,
        scales_arcmin: Sequence[float] = SMHW_SCALES_ARCMIN,
        threads: int = 1,
    ) -> None:
        bank = None if isinstance(wavelet, str) else np.atleast_2d(np.asarray(wavelet, float))
        if isinstance(wavelet, str) and wavelet not in ("smhw", "hw"):
            raise InputError(f'wavelet should be "smhw", "hw" or windows, not {wavelet!r}')
        self._name = wavelet if isinstance(wavelet, str) else "smhw"
        config = load_config(
            {
                "sky": {"nside": nside, "lmax": lmax if bank is None else bank.shape[1] - 1},
                "channel": {"beam_fwhm_arcmin": 0},
                "analysis": {"wavelets": [self._name], "smhw_scales_arcmin": list(scales_arcmin)},
            }
        )
        mask = np.ones(12 * nside**2, bool) if mask is None else np.asarray(mask)
        if mask.shape != (12 * nside**2,) or not np.isin(mask, (0, 1)).all():
            raise InputError(f"mask should hold {12 * nside**2} values, each true or false")
        lmax, levels = config.lmax_at(nside), hw_levels(config.analysis, nside)
        if bank is None and not levels:
            bank = smhw_windows(scales_arcmin, lmin=2, lmax=lmax)
        self.triples = healpix.triples(levels) if bank is None else all_triples(len(bank))
        self._instrument, self._threads = Instrument(nside, mask.astype(bool), ()), threads
        design = Design(
            nside=nside,
            lmax=lmax,
            mask=self._instrument.mask,
            noise_pattern=np.zeros(1, np.float32),
            windows={} if bank is None else {self._name: bank},
            hw_levels=levels,
            noise_energy=None,
            band_edges=np.array([2, lmax + 1]),
        )
        self._analyser = build_analyser(design)

    def moments(self, sky: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (statistics,) third moments and the (maps,) variances, in the map's unit."""
        values = read_sky(np.asanyarray(sky), self._instrument, unit="uK").values_uk
        # The kernels cube in float32, so bring any unit to order one. A power of two is exact.
        unit = 2.0 ** np.frexp(max(values.max(), -values.min()))[1]
        record = analyse(self._analyser, [values / np.float32(unit)], nthreads=self._threads)
        cubic, variance = (record[f"{self._name}/{part}"][0] for part in ("cubic", "variance"))
        return cubic * unit**3, variance * unit**2

    def __call__(self, sky: np.ndarray) -> np.ndarray:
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

    def __init__(
        self,
        statistics: ArrayLike,
        fnl: ArrayLike,
        *,
        skies: ArrayLike,
        classes: int = 9,
        hidden_nodes: int = 0,
        seed: int = 0,
    ) -> None:
        inputs, fnl = np.asarray(statistics, float), np.asarray(fnl, float)
        labels, parents = np.unique(skies, return_inverse=True)
        if inputs.ndim != 2 or not fnl.shape == parents.shape == inputs.shape[:1]:
            raise InputError("give (rows, inputs) statistics, and one fnl and one sky for each row")
        if not (np.isfinite(inputs).all() and np.isfinite(fnl).all() and fnl.any()):
            raise InputError("statistics and fnl should be finite, and fnl not all zero")
        if len(labels) < 2 * _HELD_OUT_ONE_IN:
            raise InputError(f"give at least {2 * _HELD_OUT_ONE_IN} skies, not {len(labels)}")
        try:
            NetworkTable(classes=classes, hidden_nodes=hidden_nodes)
        except ValueError as error:
            raise InputError("classes runs from 2 to 101, hidden_nodes from 0 to 1000") from error

        held, extent = parents % _HELD_OUT_ONE_IN == 0, float(np.abs(fnl).max())
        self._mean = inputs[~held].mean(axis=0)
        self._basis = partly_whitened_basis(np.atleast_2d(np.cov(inputs[~held].T)))
        train, held_out = (
            Rows(self._project(inputs[rows]), fnl[rows] / extent, len(np.unique(parents[rows])))
            for rows in (~held, held)
        )
        options = Options(hidden_nodes=hidden_nodes, classes=classes, seed=seed)
        training = Training(train, held_out, options, fnl_range=extent)
        self._layers, self.trajectory = training.layers(), training.trajectory
        self.centres = extent * class_centres(classes)

    def probabilities(self, statistics: ArrayLike) -> np.ndarray:
        """Return the (rows, classes) probabilities, eq. 4."""
        return probabilities(self._layers, self._project(np.atleast_2d(statistics)))

    def raw_fnl(self, statistics: ArrayLike) -> np.ndarray:
        """Return the (rows,) posterior means, eq. 6. They shrink toward zero: calibrate them."""
        return self.probabilities(statistics) @ self.centres

    def _project(self, inputs: np.ndarray) -> np.ndarray:
        return ((inputs - self._mean) @ self._basis).astype(np.float32)
