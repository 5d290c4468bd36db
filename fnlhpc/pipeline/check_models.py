"""What the data checks expect of a run, worked out from its set-up."""

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.diagnostics.power import PowerModel, grid_multipoles
from fnlhpc.diagnostics.region_model import RegionModel, region_model
from fnlhpc.pipeline.banks import Survey
from fnlhpc.pipeline.setup import Setup
from fnlhpc.sky.instrument import kept_mean, mean_beam, mean_noise_spectrum, white_noise_variance
from fnlhpc.sky.noise import NoiseModel
from fnlhpc.theory.simulation import implied_bispectrum
from fnlhpc.wavelets.analyser import Record


def power_model(config: Config, setup: Setup) -> PowerModel:
    """Return the map's expected signal and noise, as far as the grid holds them."""
    sky, bands, instrument = setup.sky, setup.bands, setup.sky.instrument
    signal = np.zeros(grid_multipoles(instrument.nside))
    signal[: sky.cl.size] = sky.cl * mean_beam(instrument)[: sky.cl.size] ** 2
    if config.simulations.noise_maps:  # their spectrum was measured, and is kept by band
        in_bands = bands.noise_fraction / bands.white_noise_gain
        noise = in_bands[np.searchsorted(bands.edges[1:-1], np.arange(signal.size), side="right")]
    else:
        white = kept_mean(white_noise_variance(instrument), instrument.mask)
        noise = np.full(signal.size, white * 4 * np.pi / instrument.npix)
        noise[: 3 * instrument.nside] = mean_noise_spectrum(instrument)
    return PowerModel(instrument.nside, bands, signal, noise, sky.pixel_window)


def regions_model(setup: Setup, power: PowerModel, measures: int) -> RegionModel:
    """Return the model of the check by region, on so many measures of `roughness`."""
    sky, size = setup.sky, setup.design.lmax + 1
    noise = NoiseModel(power.noise[:size], power.noise[:size], setup.design.noise_pattern)
    beam = mean_beam(sky.instrument)[:size]
    return region_model(
        power,
        implied_bispectrum(sky.factors, sky.cl),
        cell_area=setup.cell_area,
        measures=measures,
        beam=beam,
        observed_cl=Survey(
            setup.lmin, sky.instrument.f_sky, sky.cl[:size], beam, noise
        ).weighting_cl,
        bound=setup.bound,
    )


def powers(setup: Setup, record: Record) -> np.ndarray:
    """Return a record's (..., bands + 1) band powers, then its finest detail's variance."""
    finest = np.average(record["checks/fine_variance"], axis=-1, weights=setup.cell_area)
    return np.concatenate([record["checks/band_power"], finest[..., None]], axis=-1)


def regional(record: Record) -> np.ndarray:
    """Return a record's (..., measures, cells) `roughness`."""
    finest = record["checks/fine_variance"]
    joined = np.concatenate([finest, record.get("checks/laplacian_variance", finest[..., :0])], -1)
    return joined.reshape(*finest.shape[:-1], -1, finest.shape[-1])
