"""Where on the sky to look for a mismatch in power, and how much one would matter."""

from dataclasses import dataclass

import numpy as np
from ducc0.healpix import Healpix_Base
from numpy.polynomial.legendre import legval

from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.theory.bispectrum import Bispectrum, evaluate
from fnlhpc.theory.fisher import inverse_dispersion

CAUSES = ("noise", "gain", "beam")
# The discs that are sought, by radius in degrees, with the nside of their centres. 0 is one cell.
_DISCS = {0: 8, 11: 8, 25: 4, 50: 2}
_QUADRUPOLE_NSIDE = 4
_QUADRUPOLE_TRIALS = 30  # how many of its axes are as good as independent


@dataclass(frozen=True)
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

    area: np.ndarray
    pixel_shapes: np.ndarray
    patterns: np.ndarray
    radius_deg: np.ndarray
    axes: np.ndarray
    trials: np.ndarray
    signatures: np.ndarray
    kernel: np.ndarray


def region_model(
    power: PowerModel,
    b: Bispectrum,
    *,
    cell_area: np.ndarray,
    measures: int,
    beam: np.ndarray,
    observed_cl: np.ndarray,
    bound: float,
) -> RegionModel:
    """Work out the harm from the optimal estimator's squeezed triangles.

    `beam` and `observed_cl` are (lmax + 1,), as the estimator's weights take them.
    """
    cell_nside = round(np.sqrt(cell_area.size / 12))
    small, large = (
        np.arange(beam.size),
        np.arange(2 * cell_nside + 1)[:, None].clip(max=beam.size - 1),
    )
    inverse = inverse_dispersion(observed_cl, lmin=power.bands.edges[0])
    squeezed = evaluate(b, large, small, small) * beam[large] * beam**2 * (2 * small >= large)
    coupling = bound * inverse[large] / 2 * squeezed * (2 * small + 1) / (4 * np.pi) * inverse**2
    coupling[beam.size :] = 0

    l = np.arange(power.signal.size)
    spectra = np.array([power.noise_shape, power.signal, power.signal * l * (l + 1)])
    weighing = coupling.sum(axis=0) if coupling.any() else (2 * small + 1) * (inverse > 0)
    weighed = spectra[:, : beam.size] @ (weighing * inverse**2) / weighing.sum()
    centres = _centres(cell_nside)
    density = (2 * large[:, 0] + 1) / (4 * np.pi) * coupling.sum(axis=1) ** 2
    kernel = legval(centres @ centres.T, density) * np.outer(cell_area, cell_area)
    signatures = power.roughness(spectra, measures) / weighed[:, None]
    patterns, radius_deg, axes, trials = _patterns(centres, cell_area)
    return RegionModel(
        area=cell_area,
        pixel_shapes=_pixel_shapes(cell_nside),
        patterns=patterns,
        radius_deg=radius_deg,
        axes=axes,
        trials=trials,
        signatures=signatures,
        kernel=kernel.astype(np.float32),
    )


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
