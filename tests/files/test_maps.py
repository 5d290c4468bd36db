import gzip
import tracemalloc
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits

from fnlhpc.errors import InputError
from fnlhpc.files.maps import read_header, read_pixels, write_mock
from fnlhpc.files.sky import read_sky
from fnlhpc.sky.survey import Survey
from tests.files.fixtures import MASK, NPIX, NSIDE, SKY_UK, load, table, write_map

SURVEY = Survey(NSIDE, 2, 2 * NSIDE, MASK[None])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sky.fits"


def read(source, *, frame=None, pixel_window=True, **options):
    survey = replace(SURVEY, frame=frame, has_pixel_window=pixel_window)
    (values,) = read_sky(source, survey, **options).values_uk
    return values


def assert_is_the_sky(source, **options):
    values = read(source, **options)
    assert values.dtype == np.dtype("=f4")
    np.testing.assert_allclose(values, SKY_UK * MASK, rtol=1e-6)


def assert_refused(source, cause, **options):
    with pytest.raises(InputError, match=cause):
        read(source, **options)


@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sky.fits", "sky.fits.gz"])
@pytest.mark.parametrize("form", ["I", "IQU", "partial"])
def test_what_healpy_writes(nest, dtype, name, form, tmp_path):
    sky = np.where(MASK, SKY_UK, hp.UNSEEN)
    sky = hp.reorder(sky, r2n=True) if nest else sky
    maps = [sky, sky[::-1], np.ones(NPIX)] if form == "IQU" else sky
    options = {"nest": nest, "dtype": dtype, "partial": form == "partial", "column_units": "uK"}
    hp.write_map(tmp_path / name, maps, **options)
    assert_is_the_sky(tmp_path / name)


@pytest.mark.parametrize(
    ("size_uk", "spellings"),
    [
        (1e6, ["K", "K_CMB", "Kcmb", "kelvin", "K (CMB)"]),
        (1e3, ["mK", "mK,thermodynamic", "mK, thermodynamic", "mK_CMB", "milliKelvin"]),
        (1, ["uK", "muK", "uK_CMB", "microK", "micro-Kelvin", r"\mu K", "µK", "μK"]),
    ],
)
def test_units_in_any_usual_spelling(size_uk, spellings, path):
    for spelling in spellings:
        keys = {"map": write_map(path, SKY_UK / size_uk, unit="unknown"), "unit": spelling}
        np.testing.assert_allclose(load(keys).sky.values_uk[0], SKY_UK, rtol=1e-6)
        if spelling.isascii():
            assert_is_the_sky(write_map(path, SKY_UK / size_uk, unit=spelling))


@pytest.mark.parametrize("bad", [np.nan, np.inf, hp.UNSEEN, hp.UNSEEN * 1e-6, 1e300])
def test_bad_pixels_pass_only_under_the_mask(bad, path):
    sky = np.where(MASK, SKY_UK / 1e6, bad)
    assert_is_the_sky(write_map(path, sky, unit="K"))
    sky[np.flatnonzero(MASK)[:2]] = bad
    assert_refused(write_map(path, sky, unit="K"), "2 pixels outside the mask are bad")


def test_scaled_integers_with_a_null_value(path):
    stored = np.where(MASK, np.round((SKY_UK - 5) * 10), -32768).astype(np.int16)
    write_map(path, stored, TSCAL1=0.1, TZERO1=5.0, TNULL1=-32768)
    values = read_pixels(read_header(path), "TEMPERATURE")
    np.testing.assert_allclose(values, np.where(MASK, SKY_UK, np.nan), atol=0.051)


def test_keys_supply_what_the_header_lacks(path):
    nested = hp.reorder(SKY_UK, r2n=True)
    write_map(path, {"A": -nested, "B": nested}, ordering=None, unit=None)
    assert_refused(path, "no column TEMPERATURE among A, B")
    assert_refused(path, "no column C among", column="C")
    assert_refused(path, "no unit; set --unit", column="b", prefix="--")
    assert_refused(path, "no ORDERING", column="b", unit="uK")
    keys = {"map": path, "column": "b", "unit": "uK", "ordering": "nest"}
    np.testing.assert_allclose(load(keys).sky.values_uk[0], SKY_UK, rtol=1e-6)
    with pytest.raises(InputError, match="unit should be"):
        load(keys | {"unit": "Jy"})


@pytest.mark.parametrize(
    ("written", "given", "cause"),
    [
        ({}, {"unit": "mK"}, "unit is 'uK' but unit says mK"),
        ({}, {"ordering": "NESTED"}, "says RING but ordering says NESTED"),
        ({"unit": "K_RJ"}, {"unit": "K"}, "not a thermodynamic temperature"),
        ({"unit": "MJy/sr"}, {}, "not a thermodynamic temperature"),
        ({"unit": "K^2"}, {}, "is unknown"),
        (
            {"COORDSYS": "C"},
            {"frame": "galactic"},
            "the map is equatorial, but the run is galactic",
        ),
        ({"unit": "nK"}, {"unit": "uK"}, "unit is 'nK' but unit says uK"),
        ({"TEMPTYPE": "ANTENNA"}, {}, "not a thermodynamic temperature"),
        ({"TEMPTYPE": "RJ"}, {}, "not a thermodynamic temperature"),
        ({"COORDSYS": "Ecliptic coordinates"}, {"frame": "galactic"}, "the map is ecliptic"),
        ({"COORDSYS": "CEL"}, {"frame": "galactic"}, "the map is equatorial"),
        ({"COORD": "C"}, {"frame": "galactic"}, "the map is equatorial"),
        ({"COORDSYS": "SUPERGAL"}, {}, "COORDSYS = SUPERGAL has no single known meaning"),
        ({"COORDSYS": "G", "COORD": "E"}, {}, "COORDSYS = G and COORD = E"),
        ({"ordering": "NUNIQ"}, {"ordering": "RING"}, "ORDERING = NUNIQ"),
        ({"BAD_DATA": "zero"}, {}, "BAD_DATA = zero"),
        ({"NSIDE": 32}, {}, "3072 values with NSIDE = 32"),
    ],
)
def test_headers_that_are_wrong_for_the_run(written, given, cause, path):
    assert_refused(write_map(path, SKY_UK, **written), cause, **given)


def test_a_frame_need_not_be_stated(path):
    assert_is_the_sky(write_map(path, SKY_UK), frame="galactic")
    assert_is_the_sky(write_map(path, SKY_UK, COORDSYS="E"))
    assert_is_the_sky(write_map(path, SKY_UK, COORDSYS="unknown"), frame="galactic")


@pytest.mark.parametrize(
    "cards", [{"BAD_DATA": -999.9}, {"BAD_DATA": "-9.999E+02"}, {"BLANK": -999.9}]
)
def test_the_headers_bad_value_marks_bad_pixels(cards, path):
    sky = SKY_UK.astype("f4")
    sky[np.flatnonzero(MASK)[:2]] = -999.9
    assert_refused(write_map(path, sky, **cards), "2 pixels outside the mask are bad")


@pytest.mark.parametrize(
    ("card", "damaged"),
    [
        (b"TTYPE1  =", b"COMMENT  "),
        (b"'TEMPERATURE'", b"'           '"),
        (b"'uK      '", b"uK_CMB    "),
        (b"IMPLICIT", b"EXPLICIT"),
    ],
)
def test_a_damaged_card_that_leaves_no_doubt(card, damaged, path):
    content = write_map(path, SKY_UK, INDXSCHM="IMPLICIT").read_bytes()
    assert card in content
    path.write_bytes(content.replace(card, damaged))
    assert_is_the_sky(path)


def test_a_lone_polarisation_column_is_no_temperature(path):
    assert_refused(write_map(path, {"Q_STOKES": SKY_UK}), "no column TEMPERATURE among Q_STOKES")


def test_sizes_that_cannot_serve(path):
    assert_refused(write_map(path, np.ones(12 * 8**2)), "nside is 8, coarser")
    assert_refused(write_map(path, np.ones(12 * 24**2)), "power of two")
    assert_refused(write_map(path, np.ones(4 * NPIX)), "add a pixel window", pixel_window=False)
    partial = {"PIXEL": np.array([1, NPIX]), "T": np.ones(2)}
    assert_refused(write_map(path, partial), "partial-sky map with NSIDE = None")
    assert_refused(write_map(path, partial, NSIDE=NSIDE), "PIXEL holds pixels")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kept", [0, 100, 2880, 4000, 5760, 20000])
def test_truncated_files(pack, kept, path):
    path.write_bytes(pack(write_map(path, SKY_UK).read_bytes())[:kept])
    assert_refused(path, "truncated")


def test_other_things_than_maps(path):
    assert_refused(path, "no such file")
    assert_refused(path.parent, "directory")
    fits.writeto(path, np.ones((4, 4)))
    assert_refused(path, "holds an image")
    path.write_text("<html>Not found</html>")
    assert_refused(path, "not FITS")


def test_arrays():
    untouched = SKY_UK.astype(np.float32) / 1000
    assert_is_the_sky(untouched, unit="mK")
    np.testing.assert_array_equal(untouched, SKY_UK.astype(np.float32) / 1000)
    assert_is_the_sky(SKY_UK.astype(">f4"), unit="uK")
    assert_is_the_sky(hp.reorder(SKY_UK, r2n=True), unit="uK", ordering="NESTED")
    assert_is_the_sky(np.stack([SKY_UK, -SKY_UK, 0 * SKY_UK]), unit="uK")
    assert_is_the_sky(np.ma.array(SKY_UK, mask=~MASK), unit="uK")
    assert_refused(np.ma.array(SKY_UK, mask=MASK), "outside the mask are bad", unit="uK")
    assert_refused(SKY_UK, "an array has no unit")
    for wrong in (SKY_UK[1:], np.ones((2, NPIX)), SKY_UK + 0j, MASK):
        assert_refused(wrong, "not a HEALPix map", unit="uK")


@pytest.mark.parametrize("ordering", ["RING", "NESTED"])
def test_a_finer_map_is_averaged_and_may_be_bad_under_the_mask(ordering, path):
    fine = np.random.default_rng(1).standard_normal(16 * NPIX)
    expected = hp.ud_grade(fine, NSIDE) * MASK
    fine_mask = hp.ud_grade(MASK.astype(float), 4 * NSIDE) > 0
    fine[~fine_mask] = hp.UNSEEN
    values = read(write_map(path, fine, ordering=ordering))
    np.testing.assert_allclose(values, expected, atol=1e-6)
    fine[np.argmax(fine_mask)] = np.nan
    assert_refused(write_map(path, fine, ordering=ordering), "1 pixels outside the mask")


def test_one_column_of_ten_is_all_that_is_held(path):
    sky = np.arange(12 * 256**2, dtype=np.float32)
    columns = {f"OTHER{n}": np.zeros_like(sky) for n in range(9)} | {"I_STOKES": sky}
    table(columns, per_row=1024, ORDERING="NESTED").writeto(path)
    tracemalloc.start()
    values = read_pixels(read_header(path), "I_STOKES")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(values, sky)
    assert peak < path.stat().st_size / 2


@pytest.mark.parametrize("name", ["mock.fits", "new/mock.fits.gz"])
def test_a_mock_reads_back_here_and_in_healpy(name, tmp_path):
    text = "Zoë's\nrun = / " + "long " * 30 + "END"
    cards = {"FNL": -12.5, "CONFIG": text, "ordering": "NESTED", "configuration": text, "NO": None}
    write_mock(tmp_path / name, 0 * SKY_UK, {})
    write_mock(tmp_path / name, SKY_UK, cards, frame="galactic")
    assert_is_the_sky(tmp_path / name)
    assert read_sky(tmp_path / name, SURVEY).is_mock
    assert read_header(tmp_path / name).frame == "galactic"
    np.testing.assert_allclose(hp.read_map(tmp_path / name), SKY_UK, rtol=1e-6)
    header = fits.getheader(tmp_path / name, 1)
    assert (header["FNL"], header["CONFIG"].encode().decode("unicode_escape")) == (-12.5, text)
    assert list((tmp_path / name).parent.iterdir()) == [tmp_path / name]


def test_a_mock_replaces_nothing_else(path):
    assert not read_sky(write_map(path, SKY_UK), SURVEY).is_mock
    notes = path.with_name("notes.txt")
    notes.write_text("keep")
    for target in (path, notes, path.parent):
        with pytest.raises(InputError, match="exists and is not a mock"):
            write_mock(target, -SKY_UK, {})
    assert_is_the_sky(path)
