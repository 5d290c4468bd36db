"""What observes the sky, and what that makes of its power."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.theory.shapes import Shape
from fnlhpc.theory.whitening import whitening

# The rows that each field takes in a map (I; Q and U) and in its a_lm (T; E and B).
ROWS = {"T": 1, "E": 2}
# Far down a beam, with no noise, a map's a_lm are mostly power leaked by the mask or the grid.
# So the weights take the power to be at least this share of C_l.
_LEAKED_BY_MASK, _LEAKED_BY_GRID = 1e-2, 1e-5
# Simulation stops at the l that leaves out this share of the variance that the finest pixels see.
_OMITTED_VARIANCE = 1e-3


@dataclass(frozen=True)
class Channel:
    """One map's beam and noise.

    Parameters
    ----------
    name : str
        The key of its random streams. Runs that share one share that channel's simulated noise.
    beam : (fields, 3 nside) ndarray
        b_l, the pixel window included. Zero beyond the end of a measured beam.
    noise_variance_uk2 : (fields, npix) float32 ndarray, or (fields, 1) where it is uniform
        The variance of the white noise in each RING pixel. Finite everywhere; zero for none.
    noise_spectrum_uk2 : (fields, 3 nside) ndarray or None
        N_l of isotropic, coloured noise as seen in the map, on top of the white noise.
    """

    name: str
    beam: np.ndarray
    noise_variance_uk2: np.ndarray
    noise_spectrum_uk2: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """The sky that is observed, the channels that observe it, and the map that they co-add to.

    Parameters
    ----------
    nside, lmin, lmax : int
        The HEALPix resolution, and the first and last multipoles that are analysed in any field.
    masks : (fields, npix) bool ndarray
        True where a RING pixel is kept.
    channels : tuple of Channel
    signal_cl : (at least lmax + 1, fields, fields) ndarray
        The sky's C_l in µK², as far as skies are simulated.
    frame : str or None
        "galactic", "ecliptic" or "equatorial", if any input states one.
    has_pixel_window : bool
        Whether the beams hold the whole pixel window, so that finer maps can be averaged down.
    measured_noise : ((fields, lmax + 1) ndarray, (fields, npix) ndarray) or None
        N_l and the variance in each pixel, from users' noise maps, in place of the channels'.
    fields : str
        The letters along every field axis: "T", "TE" or "E". A map has a row for T, which is I,
        and two for E, which are Q and U. Its a_lm have the same rows: T, and then E and B.
    ranges : (fields, 2) int ndarray or None
        Each field's own lmin and lmax, where they differ.
    signal_bb : (as signal_cl,) ndarray or None
        The sky's B-mode power in µK², if it is polarised.
    """

    nside: int
    lmin: int
    lmax: int
    masks: np.ndarray
    channels: tuple[Channel, ...] = ()
    signal_cl: np.ndarray = field(default_factory=lambda: np.empty((0, 1, 1)))
    frame: str | None = None
    has_pixel_window: bool = True
    measured_noise: tuple[np.ndarray, np.ndarray] | None = None
    fields: str = "T"
    ranges: np.ndarray | None = None
    signal_bb: np.ndarray | None = None

    @property
    def npix(self) -> int:
        """The number of pixels."""
        return 12 * self.nside**2

    @cached_property
    def mask(self) -> np.ndarray:
        """The (npix,) pixels that every field keeps, over which statistics are summed."""
        return np.logical_and.reduce(self.masks)

    @cached_property
    def f_sky(self) -> float:
        """The share of the sky that is kept."""
        return np.count_nonzero(self.mask) / self.npix

    @property
    def limits(self) -> np.ndarray:
        """Each field's (fields, 2) lmin and lmax."""
        return (
            np.tile([self.lmin, self.lmax], (len(self.fields), 1))
            if self.ranges is None
            else self.ranges
        )

    def rows(self, fields: str) -> slice:
        """Return the rows of a map, or of its a_lm, that some fields take.

        Parameters
        ----------
        fields : "T", "E" or "TE"
        """
        first = self.fields.index(fields)
        return slice(first, first + sum(ROWS[name] for name in fields))

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Return values for each row of a map.

        Parameters
        ----------
        values : (fields, ...) ndarray
        """
        return values if self.fields == "T" else values.repeat([ROWS[f] for f in self.fields], 0)

    def only(self, fields: str) -> "Survey":
        """Return the survey of some fields alone, with their own mask and multipoles.

        Parameters
        ----------
        fields : "T", "E" or "TE"
        """
        return self if fields == self.fields else self._alone[fields]

    def restrict(self, shape: Shape, fields: str) -> Shape:
        """Return a shape as `only(fields)` needs it.

        Parameters
        ----------
        shape : Shape
        fields : "T", "E" or "TE"
        """
        return shape.only([self.fields.index(name) for name in fields], self.only(fields).lmax)

    @cached_property
    def _alone(self) -> dict[str, "Survey"]:
        return {name: self._field(place) for place, name in enumerate(self.fields)}

    def _field(self, place: int) -> "Survey":
        own, (lmin, lmax) = slice(place, place + 1), self.limits[place].tolist()
        channels = (
            Channel(
                c.name,
                c.beam[own],
                c.noise_variance_uk2[own],
                None if c.noise_spectrum_uk2 is None else c.noise_spectrum_uk2[own],
            )
            for c in self.channels
        )
        noise = self.measured_noise
        return replace(
            self,
            lmin=lmin,
            lmax=lmax,
            masks=self.masks[own],
            channels=tuple(channels),
            signal_cl=self.signal_cl[:, own, own],
            measured_noise=noise and (noise[0][own, : lmax + 1], noise[1][own]),
            fields=self.fields[own],
            ranges=None,
        )

    def coadd_weights(self) -> list[np.ndarray]:
        """Return each channel's inverse-variance weight, (fields, npix or 1). They sum to one.

        Where some channels have no noise, those share the weight equally.
        """
        if len(self.channels) < 2:
            return [np.ones((len(self.fields), 1), np.float32) for _ in self.channels]
        variances = np.array(np.broadcast_arrays(*map(_pixel_variance, self.channels)))
        quietest = variances.min(axis=0)
        weights = np.divide(quietest, variances, out=np.ones_like(variances), where=variances > 0)
        return list((weights / weights.sum(axis=0)).astype(np.float32))

    def coadd(self, maps_uk: Sequence[np.ndarray]) -> np.ndarray:
        """Return the noise-weighted mean of one (rows, npix) map a channel, as float32."""
        weighted = zip(map(self.by_row, self.coadd_weights()), maps_uk, strict=True)
        return np.asarray(sum(weight * sky for weight, sky in weighted), np.float32)

    @cached_property
    def _coadded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The co-added map's mean beam, its white variance in each pixel, and its coloured N_l."""
        beam, coloured = np.zeros((2, len(self.fields), 3 * self.nside))
        white = np.zeros((len(self.fields), 1), np.float32)
        for weight, channel in zip(self.coadd_weights(), self.channels, strict=True):
            beam += kept_mean(weight, self.mask) * channel.beam
            white = white + weight**2 * channel.noise_variance_uk2
            if channel.noise_spectrum_uk2 is not None:
                coloured += kept_mean(weight**2, self.mask) * channel.noise_spectrum_uk2
        return beam, white, coloured

    @property
    def beam(self) -> np.ndarray:
        """The co-added map's (fields, 3 nside) b_l, averaged over the kept pixels."""
        return self._coadded[0]

    @cached_property
    def white_noise_cl(self) -> np.ndarray:
        """The (fields, 1) level of the channels' white noise in µK², over the kept pixels."""
        return kept_mean(self._coadded[1], self.mask) * 4 * np.pi / self.npix

    @property
    def declared_noise_cl(self) -> np.ndarray:
        """The channels' (fields, 3 nside) N_l in µK², averaged over the kept pixels."""
        return self.white_noise_cl + self._coadded[2]

    @property
    def noise_cl(self) -> np.ndarray:
        """The (fields, lmax + 1) N_l in µK² that the analysis assumes."""
        spectrum = self.measured_noise[0] if self.measured_noise else self.declared_noise_cl
        return spectrum[:, : self.lmax + 1]

    @cached_property
    def uneven_noise(self) -> tuple[np.ndarray, np.ndarray]:
        """The N_l that varies over the sky, and its (fields, npix or 1) pattern v(p)/v̄ − 1.

        The pattern is zero under the mask, and has one column where the noise is even.
        """
        spectrum, variance = self.measured_noise or (self.white_noise_cl, self._coadded[1])
        mean = kept_mean(variance, self.mask).astype(np.float32)
        if variance.shape[1] == 1 or not mean.all():
            return spectrum, np.zeros_like(mean)
        return spectrum, np.where(self.mask, variance / mean - 1, np.float32(0))

    @cached_property
    def covariance(self) -> np.ndarray:
        """The map's (lmax + 1, fields, fields) power, b_l C_l b_l + N_l, in µK²."""
        beam, signal = self.beam.T[: self.lmax + 1], self.signal_cl[: self.lmax + 1]
        noise = self.noise_cl.T[:, None] * np.eye(len(self.fields))
        return beam[:, None] * signal * beam[:, :, None] + noise

    @cached_property
    def weighting_covariance(self) -> np.ndarray:
        """The `covariance` with a floor for leaked power, which filters and weights assume."""
        leaked = _LEAKED_BY_MASK if self.f_sky < 1 else _LEAKED_BY_GRID
        shortfall = leaked * self.signal_cl[: self.lmax + 1] - self.covariance
        return self.covariance + np.maximum(shortfall, 0) * np.eye(len(self.fields))

    def whitening(self, covariance: np.ndarray) -> np.ndarray:
        """Return the matrices that take a map to unit variates, within each field's multipoles.

        Parameters
        ----------
        covariance : (lmax + 1, fields, fields) ndarray
            `covariance` for the bound, or `weighting_covariance` for filters and weights.
        """
        l = np.arange(self.lmax + 1)[:, None]
        is_used = (self.limits[:, 0] <= l) & (l <= self.limits[:, 1])
        return whitening(covariance * is_used[:, None] * is_used[:, :, None], lmin=self.lmin)

    def gain(self, covariance: np.ndarray) -> np.ndarray:
        """Return the (lmax + 1, fields, fields) matrices that take the sky to unit variates.

        Parameters
        ----------
        covariance : (lmax + 1, fields, fields) ndarray
            As for `whitening`.
        """
        gain = self.whitening(covariance) * self.beam.T[: self.lmax + 1, None]
        if not gain.any():
            raise InputError(
                "The beam is zero at every multipole from lmin to lmax, so the map holds no "
                "signal. Check the channel's beam, and [sky] lmin and lmax."
            )
        return gain

    def last_simulated_l(self, cl: np.ndarray) -> int:
        """Return where the beam or the grid ends a sky of (3 nside, fields, fields) C_l.

        Power above lmax aliases, so simulations must hold it too.
        """
        modes = 2 * np.arange(3 * self.nside) + 1
        signal = modes * np.einsum("lff,fl->fl", cl, self.beam**2)
        noise = modes * self.declared_noise_cl
        is_coloured = any(channel.noise_spectrum_uk2 is not None for channel in self.channels)
        from_l_up = np.cumsum((signal + is_coloured * noise)[:, ::-1], axis=1)
        allowed = _OMITTED_VARIANCE * (signal + noise)[:, self.nside :].sum(axis=1, keepdims=True)
        return max(self.lmax, int(np.count_nonzero(from_l_up > allowed, axis=1).max()) - 1)


def kept_mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (..., 1) mean of (..., npix or 1) values over the pixels of an (npix,) mask."""
    kept = values if values.shape[-1] == 1 else values[..., mask]
    return kept.mean(axis=-1, dtype=np.float64, keepdims=True)


def _pixel_variance(channel: Channel) -> np.ndarray:
    if (spectrum := channel.noise_spectrum_uk2) is None:
        return channel.noise_variance_uk2
    modes = 2 * np.arange(spectrum.shape[1]) + 1
    return channel.noise_variance_uk2 + spectrum @ modes[:, None] / (4 * np.pi)
