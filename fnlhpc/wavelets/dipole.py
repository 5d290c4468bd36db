"""Fit the monopole and dipole of a map's kept pixels, and remove them."""

from dataclasses import dataclass, replace

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.errors import InputError
from fnlhpc.kernels import load_kernel, thread_map

_RINGS_PER_TASK = 256
_MAX_CONDITION = 1e9


@dataclass(frozen=True)
class DipolePlan:
    """The ring geometry and the normal equations of one mask.

    Attributes
    ----------
    kept : (npix,) uint8
        A view of the RING mask.
    starts : (rings + 1,) int64
        The first pixel of each ring, then npix.
    rings : (rings, 6) float64
        Cosine and sine of the colatitude, of the first longitude and of the step in longitude.
    inverse_gram : (4, 4) float64
        Takes a map's sums against (1, x, y, z) to their best-fit amplitudes.
    """

    kept: np.ndarray
    starts: np.ndarray
    rings: np.ndarray
    inverse_gram: np.ndarray


def plan_dipole(mask: np.ndarray, nside: int) -> DipolePlan:
    """Prepare the fit for an (npix,) boolean RING mask that is true where a pixel is kept."""
    geometry = Healpix_Base(nside, "RING").sht_info()
    angles = geometry["theta"], geometry["phi0"], 2 * np.pi / geometry["nphi"]
    plan = DipolePlan(
        kept=np.ascontiguousarray(mask, bool).reshape(12 * nside**2).view(np.uint8),
        starts=np.append(geometry["ringstart"].astype(np.int64), mask.size),
        rings=np.column_stack([part(angle) for angle in angles for part in (np.cos, np.sin)]),
        inverse_gram=np.eye(4),
    )
    blank = np.zeros(mask.size, np.float32)
    templates = (_subtract(plan, blank, -unit, nthreads=1) for unit in np.eye(4))
    gram = np.column_stack([_project(plan, template, nthreads=1) for template in templates])
    if np.linalg.matrix_rank(gram, rtol=1 / _MAX_CONDITION) < 4:
        raise InputError(
            f"sky.mask keeps {np.count_nonzero(mask)} pixels, too few or too close to one circle "
            "to fix a monopole and a dipole. Use a mask that keeps more of the sky."
        )
    return replace(plan, inverse_gram=np.linalg.inv(gram))


def remove_dipole(plan: DipolePlan, sky: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
    """Return an (npix,) float32 copy of a RING map less its kept pixels' monopole and dipole.

    Masked pixels may hold anything, and come back as zero.
    """
    sky = np.ascontiguousarray(sky, np.float32).reshape(plan.kept.shape)
    amplitudes = (plan.inverse_gram * _project(plan, sky, nthreads=nthreads)).sum(axis=1)
    return _subtract(plan, sky, amplitudes, nthreads=nthreads)


def _project(plan: DipolePlan, sky: np.ndarray, *, nthreads: int) -> np.ndarray:
    project = load_kernel("dipole").project
    sums = thread_map(lambda band: project(sky, plan.kept, *band), _bands(plan), nthreads=nthreads)
    return np.sum(list(sums), axis=0)


def _subtract(
    plan: DipolePlan, sky: np.ndarray, amplitudes: np.ndarray, *, nthreads: int
) -> np.ndarray:
    kernel, out = load_kernel("dipole"), np.empty_like(sky)

    def subtract(band: tuple[np.ndarray, np.ndarray]) -> None:
        kernel.subtract(sky, plan.kept, *band, out, *amplitudes)

    list(thread_map(subtract, _bands(plan), nthreads=nthreads))
    return out


def _bands(plan: DipolePlan) -> list[tuple[np.ndarray, np.ndarray]]:
    size = _RINGS_PER_TASK
    return [
        (plan.starts[first : first + size + 1], plan.rings[first : first + size])
        for first in range(0, len(plan.rings), size)
    ]
