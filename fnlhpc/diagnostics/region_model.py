"""Where on the sky to look for a mismatch in power, and how much one would matter."""

import numpy as np
from ducc0.healpix import Healpix_Base
from numpy.polynomial.legendre import legval

from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.sky.depth import GRID
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.simulation import implied_shape
from fnlhpc.wavelets.setup import Setup

CAUSES = ("noise", "gain", "beam")
# The discs that are sought, by radius in degrees, with the nside of their centres. 0 is one cell.
_DISCS = {0: 8, 11: 8, 25: 4, 50: 2}
_SAMPLED_PIXELS = 200_000
_QUADRUPOLE_NSIDE = 4
_QUADRUPOLE_TRIALS = 30  # how many of its axes are as good as independent


class RegionModel:
    """The patterns to seek, and how much an error with each cause matters.

    Attributes
    ----------
    area : (cells,)
        Each cell's kept solid angle.
    pixel_shapes : (2, cells)
        How elongated and how sheared the pixels are. Roughness follows these in ways that depend
        on how a map was made, while the power that the estimator weighs hardly does.
    patterns : (patterns, cells)
        Discs, then quadrupoles; `radius_deg` is NaN for the latter. `axes` is (patterns, 3).
    trials : (patterns,)
        How many independent patterns there are of each one's kind.
    signatures : (causes, measures)
        The change in each measure of roughness, in µK², when one of `CAUSES` changes by 100% the
        power that the estimator weighs.
    kernel : (cells, cells)
        The quadratic form that takes the latter change to the estimate's added variance over σ².
    """

    def __init__(self, setup: Setup, power: PowerModel, measures: int) -> None:
        survey, self.area, names = power.survey, power.area, list(setup.factors)
        centres = _centres(cell_nside := round(np.sqrt(self.area.size / 12)))
        self.pixel_shapes = _pixel_shapes(cell_nside)
        self.patterns, self.radius_deg, self.axes, self.trials = _patterns(centres, self.area)

        # The harm comes from the optimal estimator's squeezed triangles.
        small, large = np.arange(survey.lmax + 1), np.arange(min(2 * cell_nside, survey.lmax) + 1)
        gain = survey.gain(survey.weighting_covariance)
        place = names.index("local") if "local" in names else 0  # the most squeezed shape
        shape = implied_shape(setup.factors[names[place]], setup.survey.signal_cl)
        shape = setup.survey.restrict(shape, survey.fields).seen_through(gain)
        bound = setup.information[survey.fields][place].sum() ** -0.5
        squeezed = shape(large[:, None], small, small) * (2 * small >= large[:, None])
        coupling = bound / 2 * squeezed * (2 * small + 1) / (4 * np.pi)
        density = (2 * large + 1) / (4 * np.pi) * coupling.sum(axis=1) ** 2
        kernel = legval(centres @ centres.T, density) * np.outer(
            *[self.area * _weights(survey, cell_nside)] * 2
        )
        self.kernel = kernel.astype(np.float32)

        l, is_used = np.arange(power.signal.size), gain[:, 0, 0] != 0
        spectra = np.array([power.noise_shape, power.signal, power.signal * l * (l + 1)])
        weights = (coupling.sum(axis=0) if coupling.any() else 2 * small + 1)[is_used]
        relative = spectra[:, small[is_used]] / survey.weighting_covariance[is_used, 0, 0]
        weighed = relative @ weights / weights.sum()
        self.signatures = power.roughness(spectra, measures) / weighed[:, None]


def _weights(survey: Survey, cell_nside: int) -> np.ndarray:
    """Return how much the estimator heeds a change in each cell's power: less if it is shallow."""
    if (depth := survey.depth) is None:
        return np.ones(1)
    typical = survey.weighting_covariance[:, 0, 0].clip(min=1e-300)
    change = (depth.noise_cl - depth.noise_at(depth.typical))[:, 0] / typical
    power = 1 + change @ depth.sensitivity[0]
    pixels = np.flatnonzero(survey.mask)
    pixels = pixels[:: pixels.size // _SAMPLED_PIXELS | 1]
    cells = (
        Healpix_Base(survey.nside, "RING").ring2nest(pixels) // (survey.nside // cell_nside) ** 2
    )
    weights, size = 1 / np.interp(depth.pattern[pixels], GRID, power), 12 * cell_nside**2
    means = np.bincount(cells, weights**2, size) / np.bincount(cells, minlength=size).clip(min=1)
    return means / np.mean(weights**2)


def _centres(nside: int) -> np.ndarray:
    return Healpix_Base(nside, "NEST").pix2vec(np.arange(12 * nside**2))


def _pixel_shapes(cell_nside: int) -> np.ndarray:
    """Return each cell's mean |x|² + |y|² and (x · y)², where x and y are a pixel's sides."""
    children = _centres(8 * cell_nside).reshape(-1, 4, 3) * 8 * cell_nside
    x, y = children[:, 1] - children[:, 0], children[:, 2] - children[:, 0]
    shapes = np.array([np.sum(x * x + y * y, axis=1), np.sum(x * y, axis=1) ** 2])
    return shapes.reshape(2, -1, 16).mean(axis=2)


def _patterns(centres: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the patterns that vary over the kept cells, and their radii, axes and trials."""
    cell_nside, shapes = round(np.sqrt(area.size / 12)), []
    kinds: list[tuple[float, ...]] = []
    for radius, nside in _DISCS.items():
        axes = _centres(min(nside, cell_nside))
        shapes.append(axes @ centres.T > np.cos(np.radians(radius)) - 1e-9)
        trials = max(int(np.count_nonzero(shapes[-1] @ area)), 1)
        kinds += [(radius, trials, *axis) for axis in axes]
    axes = _centres(_QUADRUPOLE_NSIDE)
    axes = axes[axes[:, 2] >= 0]
    shapes.append((axes @ centres.T) ** 2)
    kinds += [(np.nan, _QUADRUPOLE_TRIALS, *axis) for axis in axes]

    patterns = np.concatenate(shapes, dtype=np.float32)
    varies = np.ptp(patterns[:, area > 0], axis=1) > 0
    varies[-1] = True  # a patch inside one cell must still have a pattern to seek
    table = np.array(kinds, float)[varies]
    return patterns[varies], table[:, 0], table[:, 2:], table[:, 1]
