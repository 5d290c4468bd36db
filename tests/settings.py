"""Surveys that are unlike WMAP, each with skies that healpy, pixell or lenspyx make for it.

A setting is a function of the nside and of a folder for its files. It returns a configuration, and
a function from a seed to what `estimate` takes. Beams and noise are those of nside 128, scaled so
that the signal meets the noise at the same share of lmax.
"""

from functools import cache

import camb
import healpy as hp
import lenspyx
import numpy as np
from pixell import curvedsky, enmap

import fnlhpc
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.sky.realisation import GAUSSIAN
from tests import runs
from tests.healpy_skies import Sky, cosine_from, gaussian_alm, survey
from tests.oracles.optimal import OptimalEstimator


def scaled(nside, noise=1500, fwhm=30, **tables):
    return survey(nside, fwhm * 128 / nside, noise * 128 / nside, **tables)


def uneven(nside, variance, mask=None, **channel):
    """Return a survey whose (npix,) noise variance is this many times that of 1500 µK·arcmin."""
    level = np.sqrt(variance.mean())
    config = scaled(
        nside, 1500 * level, sky={"mask": mask}, channel={"hits": 1 / variance} | channel
    )
    return (
        config,
        lambda seed: (sky := Sky(config, seed)).signal() + sky.noise() * variance**0.5 / level,
    )


def shallow_half(nside, folder):
    return uneven(nside, np.where(cosine_from(nside, 40, 50) > 0, 1.0, 100.0))


def half(nside):
    config = scaled(nside, sky={"mask": cosine_from(nside, 40, 50) > 0})
    return config, lambda seed: Sky(config, seed).observed()


def sloping_depth(nside, folder):
    """From 600 to 6000 µK·arcmin."""
    return uneven(nside, 0.16 * 10 ** (1 + cosine_from(nside, 40, 50)))


def several_channels(nside, beams_and_noise, mask=None):
    """Return a survey of channels, each a FWHM and an (npix,) or uniform level of noise."""
    config, stretch = scaled(nside, sky={"mask": mask}), 128 / nside
    config["channel"] = [
        {"beam_fwhm_arcmin": stretch * fwhm, "noise_uk_arcmin": stretch * np.mean(noise**2) ** 0.5}
        | ({"hits": noise**-2.0} if np.ndim(noise) else {})
        for fwhm, noise in beams_and_noise
    ]

    def make(seed):
        sky, rng = Sky(config, seed), np.random.default_rng([seed, 1])
        per_pixel = stretch / hp.nside2resol(nside, arcmin=True)
        return [
            sky.signal(stretch * fwhm) + noise * per_pixel * rng.normal(size=12 * nside**2)
            for fwhm, noise in beams_and_noise
        ]

    return config, make


def blurred_channel(nside, folder):
    return several_channels(nside, [(30, 1500.0), (180, 500.0)])


def channels_deep_in_different_places(nside, folder):
    first, second = 10 ** (cosine_from(nside, 40, 50) / 2), 10 ** (cosine_from(nside, 200, -20) / 2)
    return several_channels(nside, [(30, 2000 * first), (60, 1000 * second)], {"f_sky": 0.75})


def deep(nside, folder):
    """A 60′ beam and 2 µK·arcmin at nside 256."""
    stretch = 256 / nside
    mask = {"f_sky": 0.7, "holes": round(700 / stretch**2), "hole_radius_deg": 0.6 * stretch}
    config = survey(nside, 60 * stretch, 2 * stretch, sky={"mask": mask})
    return config, lambda seed: Sky(config, seed).observed()


def disc(nside, f_sky):
    config = scaled(nside, 300, sky={"mask": cosine_from(nside, 40, 50) > 1 - 2 * f_sky})
    return config, lambda seed: Sky(config, seed).observed()


def apodised_mask(nside, folder):
    taper = np.sin(np.pi / 2 * (np.abs(cosine_from(nside, 0, 90)) / 0.25 - 0.6).clip(0, 1)) ** 2
    config = scaled(nside, sky={"mask": taper})
    return config, lambda seed: Sky(config, seed).observed()


def _red_noise(nside):
    """Return a channel with a knee and hits, and a function from a seed to its noise."""
    variance, level = 3 ** cosine_from(nside, 40, 50), 700 * 128 / nside
    kept = np.abs(cosine_from(nside, 0, 90)) > 0.2
    keys = {"hits": 1 / variance, "noise_knee": nside, "noise_alpha": -2.5}
    config, l = scaled(nside, 700, sky={"mask": kept}, channel=keys), np.arange(3 * nside)
    red = np.radians(level / 60) ** 2 * (l >= 2) * (l.clip(2) / nside) ** -2.5

    def noise(seed):
        rng = np.random.default_rng([seed, 2])
        white = rng.normal(size=variance.size) * level / hp.nside2resol(nside, arcmin=True)
        coloured = hp.alm2map(gaussian_alm(rng, red), nside)
        return (white + coloured) * np.sqrt(variance / variance[kept].mean())

    return config, noise


def knee_and_hits(nside, folder):
    config, noise = _red_noise(nside)
    return config, lambda seed: Sky(config, seed).signal() + noise(seed)


def half_difference(nside, folder):
    config, noise = _red_noise(nside)
    keys = dict.fromkeys(("hits", "noise_knee", "noise_alpha", "noise_uk_arcmin"))
    measured = runs.changed(config, channel=keys | {"half_difference": noise(10**9), "unit": "uK"})
    return measured, lambda seed: Sky(config, seed).signal() + noise(seed)


def half_difference_with_a_step(nside, folder):
    config, _ = uneven(nside, variance := np.where(cosine_from(nside, 40, 50) > 0, 1.0, 25.0))

    def noise(seed):
        return Sky(config, seed).noise() * np.sqrt(variance / variance.mean())

    keys = {"hits": None, "noise_uk_arcmin": None, "half_difference": noise(10**9), "unit": "uK"}
    return runs.changed(config, channel=keys), lambda seed: Sky(config, seed).signal() + noise(seed)


def transfer_function(nside, folder):
    l = np.arange(3 * nside)
    power = l**2 / (l**2 + (nside / 2) ** 2)
    config = scaled(nside, channel={"transfer": power, "transfer_form": "power"})

    def make(seed):
        sky = Sky(config, seed)
        return hp.alm2map(hp.almxfl(sky.alm(), np.sqrt(power)), nside) + sky.noise()

    return config, make


def smoothed_noise(nside, folder):
    """A 30′ map of uneven depth that was smoothed by 60′."""
    variance, fwhm = 3 ** cosine_from(nside, 40, 50), 60 * 128 / nside
    keys = {"beam_fwhm_arcmin": np.hypot(fwhm / 2, fwhm), "noise_fwhm_arcmin": fwhm}
    config, _ = uneven(nside, variance, **keys)

    def make(seed):
        sky = Sky(config, seed)
        noise = sky.noise() * np.sqrt(variance / variance.mean())
        return sky.signal() + hp.smoothing(noise, np.radians(fwhm / 60), iter=1)

    return config, make


def car_map(nside, folder):
    """A band of the sky in CAR pixels, with inverse variances and a mask."""
    shape, wcs = enmap.band_geometry(np.radians([-60, 25]), res=np.pi / (4 * nside))
    declination, right_ascension = enmap.posmap(shape, wcs)
    area = enmap.pixsizemap(shape, wcs) * np.degrees(60) ** 2
    ivar = area / (1500 * 128 / nside) ** 2 * 2 ** np.cos(right_ascension)
    mask = np.hypot(declination + 0.3, right_ascension - 1) > 0.25
    enmap.write_map(str(folder / "ivar.fits"), ivar)
    enmap.write_map(str(folder / "mask.fits"), enmap.ndmap(1.0 * mask, wcs))
    plain = scaled(nside)

    def make(seed, name="other.fits"):
        sky = curvedsky.alm2map(Sky(plain, seed).alm(window=False), enmap.zeros(shape, wcs))
        sky += np.random.default_rng([seed, 3]).normal(size=shape) / np.sqrt(ivar) + 1e5 * ~mask
        enmap.write_map(str(folder / name), sky, extra={"BUNIT": "uK"})
        return str(folder / name)

    files = {"map": make(10**9, "map.fits"), "inverse_variance": str(folder / "ivar.fits")}
    channel = files | {"noise_uk_arcmin": None, "pixel_window": False}
    return runs.changed(plain, sky={"mask": str(folder / "mask.fits")}, channel=channel), make


def alm_file(nside, folder):
    plain, lmax = scaled(nside), 5 * nside // 2
    noise = np.full(lmax + 1, np.radians(plain["channel"][0]["noise_uk_arcmin"] / 60) ** 2)

    def make(seed, name="other.fits"):
        signal = hp.resize_alm(Sky(plain, seed).alm(), 3 * nside - 1, 3 * nside - 1, lmax, lmax)
        alm = signal + gaussian_alm(np.random.default_rng([seed, 4]), noise)
        hp.write_alm(folder / name, alm, overwrite=True)
        return str(folder / name)

    return runs.changed(plain, channel={"alm": make(10**9, "alm.fits"), "unit": "uK"}), make


@cache
def _unlensed_spectra(lmax, is_nonlinear):
    """Return TT, EE, BB, TE and φφ of `planck2018`."""
    parameters = camb.set_params(
        H0=67.36, ombh2=0.02237, omch2=0.12, tau=0.0544, mnu=0.06, As=2.1e-9, ns=0.9649,
        lmax=max(lmax, 600), lens_potential_accuracy=int(is_nonlinear),
    )  # fmt: skip
    results, options = camb.get_results(parameters), {"CMB_unit": "muK", "raw_cl": True}
    potential = results.get_lens_potential_cls(lmax, **options)[:, 0]
    return *results.get_unlensed_scalar_cls(lmax, **options).T, potential


def lensed(nside, lmax, field, noise_uk_arcmin):
    """Return a full sky with no beam, which lenspyx lenses, and in which "T" or "E" is analysed."""
    config = survey(nside, 0, noise_uk_arcmin, sky={"mask": None, "lmax": lmax})
    config["cosmology"] = {"preset": "planck2018"}
    config = runs.changed(config, channel={"pixel_window": False}, analysis={"fields": [field]})

    def make(seed):
        tt, ee, _, te, potential = _unlensed_spectra(3 * nside - 1, lmax > 2000)
        rng, l = np.random.default_rng([seed, 5]), np.arange(tt.size)
        alm, slope = gaussian_alm(rng, tt), te / np.where(tt > 0, tt, 1)
        if field == "E":
            alm = [alm, hp.almxfl(alm, slope) + gaussian_alm(rng, ee - slope * te)]
        deflection, grid = gaussian_alm(rng, l * (l + 1) * potential), ("healpix", {"nside": nside})
        sky = np.atleast_2d(lenspyx.alm2lenmap(alm, deflection, grid, 1e-6, nthreads=1))
        noise = noise_uk_arcmin / hp.nside2resol(nside, arcmin=True) * np.sqrt([[1], [2], [2]])
        return np.squeeze(sky + noise[: len(sky)] * rng.normal(size=sky.shape))

    return config, make


def measured(run, make, seeds):
    """Return the headline's f_NL on each sky that passes the checks."""
    found = []
    for seed in seeds:
        sky = make(seed)
        try:
            found.append(run.estimate(sky, channels=isinstance(sky, list), unit="uK").fnl)
        except fnlhpc.InputError:
            continue
    return np.array(found)


def rms(values):
    """Return the root mean square, and its Monte Carlo error."""
    value = np.sqrt(np.mean(values**2))
    return value, np.std(values**2) / (2 * value * np.sqrt(len(values)))


def against_the_oracle(name, nside, fields, shapes=("local",)):
    """Return a survey small enough for dense algebra, in which T and E both count."""
    cosine, stretch = cosine_from(nside, 40, 50), 16 / nside
    mask, hits = {
        "full sky": (None, None),
        "Galactic mask": ({"f_sky": 0.7, "holes": 10, "hole_radius_deg": 4 * stretch}, None),
        "10% patch": (cosine > 0.8, None),
        "100-fold slope in depth": (None, 10**cosine),
        "100-fold step in depth": (None, np.where(cosine > 0, 100.0, 1.0)),
    }[name]
    level = 1 if hits is None else np.sqrt(hits.max() * np.mean(1 / hits))
    channel = {"hits": hits, "noise_pol_uk_arcmin": 20 * level, "pixel_window": False}
    analysis = {"fields": list(fields), "shapes": list(shapes), "each_field": False}
    config = survey(nside, 240 * stretch, 3000 * level, sky={"mask": mask}, analysis=analysis)
    config["channel"][0] |= {key: value for key, value in channel.items() if value is not None}
    return runs.changed(config, cosmology={"preset": "planck2018", "lensed": True})


def over_the_oracle(run):
    """Return each shape's σ over the optimal estimator's, and its error, on the run's own skies.

    Any unbiased estimator is the optimal one plus independent noise, so that ratio is the inverse
    of their correlation. Each of our estimates is from weights that never saw its sky.
    """
    names, count = run.config.analysis.shapes, run.config.simulations.gaussian
    shapes = SurveyFiles(run.config).survey(names)[1]
    maps = np.array([run.simulator.realise(GAUSSIAN, index).gaussian for index in range(count)])
    optimal = OptimalEstimator(run.setup.survey, [shapes[name] for name in names])(maps)
    ratios = {}
    for name, best in zip(names, optimal, strict=True):
        ours = run.methods(name)[run.headline_of(name)].calibration.gaussian[1]
        correlation = np.corrcoef(ours, best)[0, 1]
        ratios[name] = 1 / correlation, (1 - correlation**2) / correlation**2 / np.sqrt(count)
    return ratios


def random_survey(seed, nside):
    """Return two channels with random beams and depths, and the surveys that use only a part."""
    rng = np.random.default_rng([seed, 6])

    def noise(lowest):
        cosine = cosine_from(nside, rng.uniform(0, 360), np.degrees(np.arcsin(rng.uniform(-1, 1))))
        shape = np.tanh((cosine - rng.uniform(-0.5, 0.5)) / 10 ** rng.uniform(-2, 0))
        return 10 ** rng.uniform(lowest, 3.4) * 10 ** (rng.uniform(0, 1) * (1 + shape))

    channels = [(30.0, noise(2.6)), (rng.uniform(30, 200), noise(1))]
    parts = [several_channels(nside, [each])[0] for each in channels]
    deep_half = channels[0][1] <= np.median(channels[0][1])
    parts.append(several_channels(nside, channels[:1], deep_half)[0])
    parts[-1]["channel"][0]["noise_uk_arcmin"] = (
        128 / nside * np.mean(channels[0][1][deep_half] ** 2) ** 0.5
    )
    return several_channels(nside, channels)[0], parts
