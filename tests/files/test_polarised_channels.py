"""The polarisation's own beam, noise and mask, and what it takes from the temperature's."""

import healpy as hp
import numpy as np
import pytest

from fnlhpc.config.load import load_config
from fnlhpc.errors import InputError
from fnlhpc.files.fingerprint import fingerprint
from fnlhpc.files.survey import SurveyFiles

NSIDE, NPIX = 16, 3072
Z = hp.pix2vec(NSIDE, np.arange(NPIX))[2]
L = np.arange(3 * NSIDE)


def files(sky=(), fields=("T", "E"), **channel):
    beam = {} if "beam" in channel else {"beam_fwhm_arcmin": 200}
    tables = {"sky": {"nside": NSIDE, **dict(sky)}, "analysis": {"fields": fields}}
    return SurveyFiles(load_config(tables | {"channel": beam | {"pixel_window": False} | channel}))


def loaded(**channel):
    return files(**channel).instrument.channels[0]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hp.write_map("hits.fits", 2 + Z, column_names=["HITS"])
    hp.write_map("one.fits", 2 + Z, column_names=["VARIANCE"], column_units="uK^2")
    names = ["II_COV", "QQ_COV", "QU_COV", "UU_COV"]
    hp.write_map("all.fits", np.outer([1, 3, 0, 5], 2 + Z), column_names=names, column_units="uK^2")
    hp.write_map("masks.fits", [1.0 * (Z > -0.5), 1.0 * (Z > 0)], column_names=["TMASK", "PMASK"])
    np.savetxt(
        "noise.txt", np.column_stack([L, 1 + 0 * L, 3 + 0 * L, 4 + 0 * L]), header="l TT EE BB"
    )
    beams = np.column_stack([L, np.exp(-L / 50), np.exp(-L / 40)])
    np.savetxt("beam.txt", beams, header="l INT_BEAM POL_BEAM")


@pytest.mark.parametrize(
    ("keys", "ratio"),
    [
        ({"noise_uk_arcmin": 30, "scan": "ecliptic"}, 2),
        ({"noise_uk_arcmin": 30, "noise_pol_uk_arcmin": 90, "hits": "hits.fits"}, 9),
        ({"sigma0": 1, "sigma0_pol": 2, "hits": "hits.fits", "unit": "mK"}, 4),
        ({"variance": "one.fits"}, 2),
        ({"variance": "all.fits"}, 4),
        ({"variance": "all.fits", "variance_pol": "one.fits"}, 1),
    ],
)
def test_the_variance_of_q_and_u(keys, ratio):
    temperature, stokes = loaded(**keys).noise_variance_uk2
    assert np.ptp(temperature) > 0
    np.testing.assert_allclose(stokes / temperature, ratio, rtol=1e-5)


def test_a_pattern_or_a_spectrum_of_its_own():
    temperature, stokes = loaded(noise_uk_arcmin=30, hits_pol="hits.fits").noise_variance_uk2
    assert np.ptp(temperature) == 0
    np.testing.assert_allclose(stokes * (2 + Z), stokes[0] * (2 + Z[0]), rtol=1e-5)
    assert loaded(noise_spectrum="noise.txt").noise_spectrum_uk2[:, 9].tolist() == [1, 2]
    chosen = loaded(noise_spectrum="noise.txt", noise_spectrum_pol_column="EE")
    assert chosen.noise_spectrum_uk2[:, 9].tolist() == [1, 3]
    mixed = loaded(noise_uk_arcmin=30, scan="ecliptic", noise_spectrum_pol="noise.txt")
    assert mixed.noise_spectrum_uk2[:, 9].tolist() == [0, 3]
    assert mixed.noise_variance_uk2.any(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, np.exp(-L / 50)),
        ({"beam_pol": "beam.txt"}, np.exp(-L / 40)),
        ({"beam_pol_column": "POL_BEAM"}, np.exp(-L / 40)),
        ({"beam_column": 2, "beam_pol_fwhm_arcmin": 90}, hp.gauss_beam(np.radians(1.5), L[-1])),
    ],
)
def test_the_beam(keys, expected):
    np.testing.assert_allclose(loaded(beam="beam.txt", **keys).beam, [np.exp(-L / 50), expected])


@pytest.mark.parametrize(
    ("keys", "edge"),
    [({}, -0.5), ({"mask_pol": "masks.fits"}, 0), ({"mask_pol_column": "PMASK"}, 0)],
)
def test_the_mask(keys, edge):
    masks = files({"mask": "masks.fits"} | keys).instrument.masks
    np.testing.assert_array_equal(masks, [Z > -0.5, edge < Z])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"beam_pol": "beam.txt", "beam_pol_fwhm_arcmin": 5},
            "beam_pol_fwhm_arcmin and beam_pol contradict",
        ),
        (
            {"noise_pol_uk_arcmin": 1, "variance_pol": "one.fits"},
            "noise_pol_uk_arcmin and variance_pol",
        ),
        ({"beam_pol_column": 2}, "beam_pol_column needs beam_pol"),
        ({"hits_pol": "hits.fits"}, "hits_pol needs noise_pol_uk_arcmin"),
        ({"q_column": "Q"}, "go together"),
        ({"convention": "WMAP"}, "COSMO"),
        ({"sky": {"lmax_pol": 60}}, "lmax_pol = 60 is more"),
        ({"sky": {"lmin_pol": 40}}, "lmin_pol = 40 is not below"),
        ({"fields": ["T", "B"]}, "should be 'T' or 'E'"),
    ],
)
def test_a_mistake_names_the_polarisations_key(keys, message):
    with pytest.raises(InputError, match=message):
        files(**keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"noise_pol_uk_arcmin": 30},
        {"beam_pol_fwhm_arcmin": 100},
        {"hits_pol": "hits.fits"},
        {"sky": {"lmin_pol": 3}},
        {"sky": {"mask_pol": "masks.fits"}},
    ],
)
def test_its_keys_shape_a_run_only_if_it_has_e(keys):
    for fields, is_same in ((["T"], True), (["T", "E"], False)):
        plain, changed = (files(fields=fields, noise_uk_arcmin=30, **each) for each in ({}, keys))
        assert (fingerprint(plain) == fingerprint(changed)) == is_same
