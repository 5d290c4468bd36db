"""The one function from a map to its statistics, shared by the data and every simulation."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.harmonics.alm import cross_spectrum, multipoles
from fnlhpc.harmonics.bands import Filters, as_filters
from fnlhpc.harmonics.plan import TransformPlan, healpix_plan
from fnlhpc.harmonics.transforms import analysis, synthesis
from fnlhpc.wavelets import healpix, isotropic
from fnlhpc.wavelets.dipole import DipolePlan, plan_dipole, remove_dipole
from fnlhpc.wavelets.inpaint import InpaintingPlan, inpaint, plan_inpainting
from fnlhpc.wavelets.moments import (
    PAIR_MIXTURES,
    Moments,
    concatenate,
    pair_coefficients,
    pair_polynomial,
)
from fnlhpc.wavelets.roughness import RoughnessPlan, plan_roughness, roughness

Record = dict[str, np.ndarray]

_FINE_VARIANCE_NSIDE = 8
_SAMPLED_MODES = 128
_LARGE_SCALE_MULTIPOLES = 40


@dataclass(frozen=True)
class Design:
    """All that decides a map's statistics.

    Attributes
    ----------
    mask : (npix,) bool
    noise_pattern : (npix,) float32, or (1,) where the noise is even
        v(p)/v̄ − 1, for the linear term.
    windows : dict of (filters, lmax + 1)
        The isotropic banks, by name.
    hw_levels, noise_energy
        The HEALPix wavelet's steps, 0 to leave it out, and its noise pattern.
    band_edges : (bands + 1,) int
        The first l of each band whose power the data checks follow, then lmax + 1.
    hw_window : (lmax + 1,) or None
        A filter to apply before the HEALPix wavelet, which otherwise takes the pixels as they are.
    """

    nside: int
    lmax: int
    mask: np.ndarray
    noise_pattern: np.ndarray
    windows: dict[str, np.ndarray]
    hw_levels: int
    noise_energy: healpix.NoiseEnergy | None
    band_edges: np.ndarray
    hw_window: np.ndarray | None = None

    @property
    def fine_nside(self) -> int:
        """The grid on which the finest scale's variance is followed."""
        return min(_FINE_VARIANCE_NSIDE, self.nside // 4)


@dataclass(frozen=True)
class Analyser:
    """A design with its tables built. Threads may share it."""

    design: Design
    plan: TransformPlan
    dipole: DipolePlan
    inpainting: InpaintingPlan
    pyramid: healpix.PyramidPlan
    roughness: RoughnessPlan
    kept: list[isotropic.KeptColumns]
    filters: dict[str, Filters]
    sampled_modes: np.ndarray


def build_analyser(design: Design) -> Analyser:
    plan = healpix_plan(design.nside, design.lmax)
    pattern = np.ascontiguousarray(np.broadcast_to(design.noise_pattern, design.mask.shape))
    weights = design.mask.astype(np.float32)
    pyramid = healpix.plan_pyramid(design.mask, design.nside, levels=design.hw_levels or 1)
    return Analyser(
        design=design,
        plan=plan,
        dipole=plan_dipole(design.mask, design.nside),
        inpainting=plan_inpainting(design.mask, design.nside),
        pyramid=pyramid,
        roughness=plan_roughness(pyramid),
        kept=isotropic.kept_columns(plan, weights, pattern) if design.windows else [],
        filters={name: as_filters(bank, design.lmax) for name, bank in design.windows.items()},
        sampled_modes=_sample_modes(int(design.band_edges[0]), design.lmax),
    )


def _sample_modes(lmin: int, lmax: int) -> np.ndarray:
    """Return the places of a few a_lm that tell one sky from another.

    The first half are of large scales, where the signal is. The rest are of any, as the noise is.
    """
    l = multipoles(lmax)[lmax + 1 :]  # those with m = 0 are real
    tops = (lmin + _LARGE_SCALE_MULTIPOLES, lmax)
    groups = [np.flatnonzero((l >= lmin) & (l <= top)) + lmax + 1 for top in tops]
    return np.concatenate([g[np.arange(_SAMPLED_MODES) * g.size // _SAMPLED_MODES] for g in groups])


def prepare(analyser: Analyser, sky: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
    """Return a copy of a RING map with its monopole and dipole removed and its holes filled."""
    prepared = remove_dipole(analyser.dipole, sky, nthreads=nthreads)
    inpaint(analyser.inpainting, prepared, nthreads=nthreads)
    return prepared


def pyramid_input(analyser: Analyser, sky: np.ndarray) -> np.ndarray:
    """Return a RING map as `analyse` hands it to the HEALPix wavelet."""
    return _for_pyramid(analyser, prepare(analyser, sky), None, 1)


def analyse(analyser: Analyser, parts: Sequence[np.ndarray], *, nthreads: int = 1) -> Record:
    """Return the statistics of a map, given as [map], or of a pair, given as [G, NG].

    Each array is (powers of f_NL, n). Every bank has "<name>/cubic", "<name>/variance" and
    "<name>/noise_sums"; the data checks have "checks/band_power", "checks/fine_variance",
    "checks/laplacian_variance" and "checks/modes".
    """
    if len(parts) not in (1, 2):
        raise InputError(f"give one map, or a pair's two parts, not {len(parts)} parts")
    design, is_pair = analyser.design, len(parts) == 2
    mixtures = PAIR_MIXTURES if is_pair else np.ones((1, 1))
    maps = [prepare(analyser, part, nthreads=nthreads) for part in parts]
    alms = [analysis(analyser.plan, sky, nthreads=nthreads) for sky in maps]

    rough = np.array(
        [
            roughness(
                analyser.roughness,
                _mix(maps, shares),
                nside_out=design.fine_nside,
                nthreads=nthreads,
            )
            for shares in mixtures
        ]
    )
    banks = {}
    if design.hw_levels:
        for part, alm in enumerate(alms):
            maps[part] = _for_pyramid(analyser, maps[part], alm, nthreads)
        energy = design.noise_energy
        banks["hw"] = concatenate(
            [
                healpix.measure(analyser.pyramid, _mix(maps, shares), energy, nthreads=nthreads)
                for shares in mixtures
            ]
        )
    del maps  # at nside 2048 each is 200 MB
    for name, filters in analyser.filters.items():
        banks[name] = isotropic.measure(
            analyser.plan, analyser.kept, filters, alms, mixtures, nthreads=nthreads
        )
    rough = (pair_coefficients(rough, 2) if is_pair else rough).astype(np.float32)
    record = {
        "checks/band_power": _band_power(alms, design.band_edges),
        "checks/fine_variance": rough[:, 0],
        "checks/laplacian_variance": rough[:, 1:].reshape(len(rough), -1),
        "checks/modes": np.array([alm[analyser.sampled_modes] for alm in alms]).view(np.float32),
    }
    for name, measured in banks.items():
        moments = pair_polynomial(measured) if is_pair else measured
        record |= {f"{name}/{f.name}": getattr(moments, f.name)[0] for f in fields(Moments)}
    return record


def bank_moments(records: Record, name: str) -> Moments:
    """Return one bank's moments from records stacked over skies."""
    return Moments(*(records[f"{name}/{field.name}"] for field in fields(Moments)))


def band_means(spectrum: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the (..., bands) mean of l(l + 1) C_l / 2π over the modes of each band."""
    l = np.arange(edges[-1])
    modes = 2.0 * l + 1
    power = modes * l * (l + 1) / (2 * np.pi) * spectrum[..., : l.size]
    return np.add.reduceat(power, edges[:-1], axis=-1) / np.add.reduceat(modes, edges[:-1])


def _for_pyramid(
    analyser: Analyser, prepared: np.ndarray, alm: np.ndarray | None, nthreads: int
) -> np.ndarray:
    window = analyser.design.hw_window
    if window is None:
        return prepared
    alm = analysis(analyser.plan, prepared) if alm is None else alm
    return synthesis(analyser.plan, alm, window[None], nthreads=nthreads)[0]


def _mix(maps: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    if not shares[1:].any():
        return maps[0]
    mixed = maps[1] * np.float32(shares[1])
    if shares[0]:
        mixed += maps[0]
    return mixed


def _band_power(alms: Sequence[np.ndarray], edges: np.ndarray) -> np.ndarray:
    spectra = [cross_spectrum(alms[0], alms[0])]
    if len(alms) == 2:
        spectra += [2 * cross_spectrum(*alms), cross_spectrum(alms[1], alms[1])]
    return band_means(np.array(spectra), edges)
