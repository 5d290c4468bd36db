"""All that a run computes once, stores, and always reads back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from threadpoolctl import threadpool_limits

from fnlhpc.cache import cached_theory
from fnlhpc.config.schema import Config
from fnlhpc.diagnostics.power import BandModel, band_edges
from fnlhpc.pipeline.banks import (
    Bank,
    Survey,
    design_windows,
    fisher_bound,
    hw_levels,
    in_order,
    isotropic_bank,
)
from fnlhpc.pipeline.inputs import Inputs
from fnlhpc.pipeline.measured_noise import measure_noise
from fnlhpc.pipeline.simulator import Simulator, SkyModel, build_sky_model, signal_spectrum
from fnlhpc.sky.instrument import mean_beam
from fnlhpc.sky.noise import declared_noise
from fnlhpc.theory import bispectrum
from fnlhpc.theory.fisher import multipole_shares
from fnlhpc.theory.model import Theory
from fnlhpc.wavelets import healpix
from fnlhpc.wavelets.analyser import Design, band_means, build_analyser, pyramid_input
from fnlhpc.wavelets.moments import Layout

# Raise this with any change that alters a stored simulation's statistics beyond rounding.
NUMERICS_VERSION = 1

_NOISE_MAPS = 32  # their own scatter adds 1/32 of the noise's variance to the linear term's
_NORMALISING_SKIES = 4


@dataclass(frozen=True)
class Setup:
    """The simulator's model, the analysis's design, and theory. The headline's bank is first."""

    sky: SkyModel
    design: Design
    banks: dict[str, Bank]
    lmin: int
    bound: float
    bands: BandModel

    @property
    def headline_bank(self) -> str:
        return next(iter(self.banks))

    @cached_property
    def cell_area(self) -> np.ndarray:
        """The (cells,) kept solid angle of each NESTED cell in which the checks follow power."""
        design = self.design
        pyramid = healpix.plan_pyramid(design.mask, design.nside, levels=1)
        return 4 * np.pi / design.mask.size * healpix.cell_counts(pyramid, design.fine_nside)


def theory_for(inputs: Inputs) -> Theory:
    return cached_theory(inputs.cosmology, lmax=inputs.lmax, lmax_spectra=3 * inputs.nside - 1)


def build_simulator(config: Config, inputs: Inputs, theory: Theory, *, seed: int) -> Simulator:
    return Simulator(build_sky_model(config, inputs, theory), config.simulations, seed=seed)


def build_survey(config: Config, inputs: Inputs, theory: Theory) -> Survey:
    """Return the run's spectra, with the noise measured from users' noise maps if there are any."""
    instrument, lmax = inputs.instrument, inputs.lmax
    if config.simulations.noise_maps:
        simulator = build_simulator(config, inputs, theory, seed=config.seed)
        noise = measure_noise(instrument, _noise_maps(simulator), lmax)
    else:
        noise = declared_noise(instrument, lmax)
    cl, beam = signal_spectrum(config, theory), mean_beam(instrument)
    return Survey(inputs.lmin, instrument.f_sky, cl[: lmax + 1], beam[: lmax + 1], noise)


def build_setup(config: Config, inputs: Inputs) -> Setup:
    theory = theory_for(inputs)
    with threadpool_limits(1):  # a threaded BLAS rounds otherwise, and the statistics would follow
        return _build_setup(config, inputs, theory)


def _build_setup(config: Config, inputs: Inputs, theory: Theory) -> Setup:
    nside, mask = inputs.nside, inputs.instrument.mask
    survey = build_survey(config, inputs, theory)
    simulator = build_simulator(config, inputs, theory, seed=config.seed)
    windows = design_windows(config.analysis, theory, survey)
    banks = {name: isotropic_bank(bank, theory, survey) for name, bank in windows.items()}
    edges = band_edges(inputs.lmin, inputs.lmax)
    # a^NG stops at lmax. Where the map holds signal beyond, a real sky would respond there too,
    # and the HEALPix wavelet must not see it.
    is_band_limited = len(simulator.model.cl) - 1 == inputs.lmax and inputs.lmin == 2
    design = Design(
        nside=nside,
        lmax=inputs.lmax,
        mask=mask,
        noise_pattern=survey.noise.pattern,
        windows=windows,
        hw_levels=hw_levels(config.analysis, nside, mask),
        noise_energy=None,
        band_edges=edges,
        hw_window=None if is_band_limited else 1.0 * (np.arange(inputs.lmax + 1) >= inputs.lmin),
    )
    if design.hw_levels:
        banks["hw"], energy = _healpix_bank(design, simulator)
        design = replace(design, noise_energy=energy)
    return Setup(
        sky=simulator.model,
        design=design,
        banks={name: banks[name] for name in in_order(config.analysis)},
        lmin=inputs.lmin,
        bound=fisher_bound(theory, survey),
        bands=_band_model(theory, survey, edges),
    )


def _noise_maps(simulator: Simulator) -> Iterator[np.ndarray]:
    count = min(_NOISE_MAPS, len(simulator.noise_files) or _NOISE_MAPS)
    return (simulator.noise("setup", index) for index in range(count))


def _healpix_bank(design: Design, simulator: Simulator) -> tuple[Bank, healpix.NoiseEnergy | None]:
    analyser, levels = build_analyser(replace(design, windows={})), design.hw_levels
    as_seen = partial(pyramid_input, analyser)
    skies = (simulator.parts("setup_gaussian", index)[0] for index in range(_NORMALISING_SKIES))
    sigma = healpix.model_sigma(analyser.pyramid, map(as_seen, skies))
    bank = Bank(Layout(healpix.triples(levels), healpix.linear_term_matrix(levels), sigma))
    if design.noise_pattern.size == 1:
        return bank, None
    return bank, healpix.noise_energy(analyser.pyramid, map(as_seen, _noise_maps(simulator)))


def _band_model(theory: Theory, survey: Survey, edges: np.ndarray) -> BandModel:
    shares = multipole_shares(
        bispectrum.local(theory), beam=survey.beam, observed_cl=survey.observed_cl, lmin=survey.lmin
    )
    total = band_means(survey.observed_cl, edges)
    return BandModel(
        edges=edges,
        noise_fraction=band_means(survey.noise.spectrum, edges) / total,
        white_noise_gain=band_means(np.ones(edges[-1]), edges) / total,
        fisher_share=np.add.reduceat(shares, edges[:-1]),
    )
