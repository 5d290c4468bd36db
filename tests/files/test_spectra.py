import healpy as hp
import numpy as np
import pytest
from astropy.io import fits

from fnlhpc.errors import InputError
from fnlhpc.files.spectra import read_beam, read_noise_spectrum_uk2
from tests.files.fixtures import SKY_UK, table

L = np.arange(48)
BEAM = np.round(np.exp(-L * (L + 1) / 2000), 5)
NOISE = 2 + 8 / (L + 1)


def rows(values=BEAM, line="{l} {v:.10g}", start=0):
    return "".join(
        line.format(l=l, n=l + 1, v=v) + "\n" for l, v in enumerate(values) if l >= start
    )


@pytest.fixture
def write(tmp_path):
    def write_text(text, encoding="utf-8"):
        (tmp_path / "curve.txt").write_bytes(text.encode(encoding))
        return tmp_path / "curve.txt"

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        rows(line="{v}"),
        "# WMAP, version 4\n#\n" + rows(line="  {l:4d}  {v:.5f}  0.001 ! error"),
        "\ufeffell,b_l\r\n" + rows(line="{l},{v}\r"),
        rows().replace("\n", "\r"),
        rows(line="{l}, {v},") + ",,\n\n",
        'Beam of 2011\n\n"l";"b"\n' + rows(line='"{l}";"{v}"').replace(".", ","),
        "sep=;\n" + rows(line="{l};{v}").replace(".", ","),
        rows(line="{l}\t{v}").replace(".", ","),
        rows(line="{l},{v:.5f}").replace(",", ',"').replace("\n", '"\n').replace(".", ","),
        rows(line="{l:.3e} | {v:.6e}").replace("e", "D"),
        ",ell,error,beam\n" + rows(line="{l},{l},0.1,{v}"),
        "ell,b_l,note\n-,l,\n" + rows(line="{l},{v},as measured"),
        "# my measured beam\n" + rows(line="{l} {v} 0.9"),
        "# Column 1: l\n# Column 2: b_l\n# Column 3: error\n" + rows(line="{l} {v} 0.9"),
        "l transfer error\n" + rows(line="{l} {v} 0.9"),
        "l b_l^2 b_l\n" + rows(line="{l} 0.9 {v}"),
        rows(line="{v:g}"),
        '"","l","x"\n' + rows(line='"{n}",{l},{v}'),
        '"x" "y"\n' + rows(line='"{n}" {l} {v}'),
        rows(7.8e-8 * BEAM),
        rows(100 * BEAM),
        "b_l l\n" + rows(line="{v} {l}"),
        "".join(reversed(rows().splitlines(keepends=True))),
    ],
    ids=lambda text: repr(text[:16]),
)
def test_beams_as_text(text, write):
    np.testing.assert_allclose(read_beam(write(text), lmax=32), BEAM)


def test_a_comment_in_a_windows_code_page_does_no_harm(write):
    path = write("# N_l [µK²], or µK^2\n" + rows(NOISE), "cp1252")
    np.testing.assert_allclose(read_noise_spectrum_uk2(path, nside=16), NOISE)


def test_a_beam_need_not_have_a_monopole_or_dipole(write):
    for text in (rows(start=2), rows(BEAM * (L > 1))):
        np.testing.assert_allclose(read_beam(write(text), lmax=32), BEAM[np.maximum(L, 2)])


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{l} {v}"),
        ("", '"{l}","{v}"'),
        ("# beam\n", "{l} {v}"),
        ("l,b\n", '"{l}",{v}'),
        ("l beam\n", "{l} {v} 0.9"),
    ],
)
def test_multipoles_from_1_are_not_taken_for_row_numbers(header, line, write):
    beam = read_beam(write(header + rows(line=line, start=1)), lmax=32)
    np.testing.assert_allclose(beam[1:], BEAM[1:])


def test_beams_as_fits(tmp_path):
    hp.write_cl(tmp_path / "healpy.fits.gz", [BEAM, 0 * BEAM, 0 * BEAM, 0 * BEAM])
    planck = [table({"I_STOKES": SKY_UK}, ORDERING="RING"), table({"POL": -BEAM, "INT_BEAM": BEAM})]
    fits.HDUList([fits.PrimaryHDU(), *planck]).writeto(tmp_path / "planck.fits")
    table({"ELL": L, "TRANSFER": BEAM}, per_row=48).writeto(tmp_path / "row.FITS")
    for name in ("healpy.fits.gz", "planck.fits", "row.FITS"):
        np.testing.assert_allclose(read_beam(tmp_path / name, lmax=32), BEAM)
    planck[0].writeto(tmp_path / "map.fits")
    with pytest.raises(InputError, match="no table over l"):
        read_beam(tmp_path / "map.fits", lmax=32)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rows(BEAM[:32]), "ends at l = 31, before lmax = 32"),
        (rows(BEAM * (L < 30)), "is 0 at l = 30"),
        (rows(np.where(L == 32, -0.1, BEAM)), "is -0.1 at l = 32"),
        (rows(np.where(L == 9, np.nan, BEAM)), "l = 9 has no finite value"),
        (rows(0.5 * BEAM), "normalised to 1"),
        (rows(100 * BEAM * L / 47), "normalised to 1"),
        (rows(1e-12 + 0 * L), "normalised to 1"),
        ("# l N_l [K^2]\n" + rows(1e-12 * BEAM), "unit is a squared temperature"),
        ("l b_090 b_150\n" + rows(line="{l} {v} {v}"), "among l, b_090, b_150; set beam_column"),
        ("l b_pol\n" + rows(), "set beam_column"),
        (rows(start=5), "l = 2 has no finite value; set sky.lmin = 5"),
        (rows().replace("\n7 ", "\n#7 "), "l = 7 has no finite value; give one"),
        (rows().replace("\n7 ", "\n7 x"), "line 8, '7 x"),
        (rows() + "48", "line 49"),
        (rows(line="{v:.5f}").replace(".", ","), "points as decimal marks"),
        ("# nothing\n", "no rows of plain numbers"),
        (rows().replace("0 1\n", "0 n/a\n"), "line 1, '0 n/a'"),
        (rows(line="{l},{v} dB"), "only l reads as numbers"),
        (rows().replace("0 1\n", "0 1,000\n"), "both 1,000 and 0.999, the decimal mark"),
        (rows(line="{l};1.000,5;{v}"), "with 1.000,5, the decimal mark"),
        (rows(line="{l},{l}.5,{v}"), "l = 0.5 is repeated or is no multipole"),
        ("ell\n" + rows(line="{l}"), "only l reads as numbers"),
        ("0\n" + rows(line="{v}"), "first row, 0, may be the column's name"),
        ("150\n" + rows(line="{v:g}"), "first row, 150, may be the column's name"),
        ('"","x"\n' + rows(line='"{n}",{v}'), "may be row numbers"),
        ('"x"\n' + rows(line='"{n}" {v}'), "may be row numbers"),
        (",x\n" + rows(line="{n},{v}"), "may be row numbers"),
        ("b_l error\n" + rows(line="{n} {v} 0.9"), "may be row numbers"),
        (rows(line='"{n}" {v}'), "may be row numbers"),
    ],
    ids=lambda text: repr(text[-12:]),
)
def test_beams_that_are_refused(text, cause, write):
    with pytest.raises(InputError, match=f"curve.txt: .*{cause}"):
        read_beam(write(text), lmax=32)


def test_utf16_is_refused_by_name(write):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_beam(write(rows(), "utf-16"), lmax=32)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        (rows(NOISE, start=2), None),
        ("# l  N_l [mK^2]\n" + rows(NOISE / 1e6), None),
        ("l,N_l (K_CMB**2)\n" + rows(NOISE / 1e12, "{l},{v}"), None),
        ("# RANK2 fit, in $\\mu K^2$\n" + rows(NOISE), None),
        ("# m$\\mathrm{K}^{2}$\n" + rows(NOISE / 1e6), None),
        (rows(NOISE * L * (L + 1) / (2 * np.pi)), "D_l"),
        ("# noise of detector K2, in the K band\n" + rows(NOISE), None),
        ("# 30 uK-arcmin, with sources above 15 mJy masked\n" + rows(NOISE), None),
        ("# (units: [milliK]^2)\n" + rows(NOISE / 1e6), None),
        ("# l N_l [10^-6 K^2]\n" + rows(NOISE / 1e6), None),
        ("l,nl_mK2\n" + rows(NOISE / 1e6, "{l},{v}"), None),
        ("# in mK, thermodynamic, squared\n" + rows(NOISE / 1e6), None),
        ("# l Cl Nl_150\n" + rows(NOISE, "{l} 7 {v}"), None),
        ("# l TT TT_noise EE_noise\n" + rows(NOISE, "{l} 7 {v} 7"), None),
        ("# TT EE BB TE\n" + rows(NOISE, "{v} 7 7 0"), None),
        ("# l N_EE N_TT\n" + rows(NOISE, "{l} 7 {v}"), None),
        ("# columns: l, EE, TT\n# made in May\n" + rows(NOISE, "{l} 7 {v}"), None),
        ("# 1:l  2:BB  3:TT\n" + rows(NOISE, "{l} 7 {v}"), None),
        ("# columns: [ell] [Deproj-0] [Deproj-1]\n" + rows(NOISE, "{l} {v} 7"), None),
        ("0 inf\n1 -1\n" + rows(NOISE, start=2), None),
        ("0,\n1,\n" + rows(NOISE, "{l},{v}", start=2), None),
        ("# dimensionless\n" + rows(NOISE * L * (L + 1) / (2 * np.pi * 2.7255e6**2)), "D_l"),
        ("# l NlmK2\n" + rows(NOISE / 1e6), None),
        ("# l Nl_mKsq\n" + rows(NOISE / 1e6), None),
        ("# l NoiseMilliK^2\n" + rows(NOISE / 1e6), None),
        ("# Mk II feed, by mk_noise.py, from cam.ac.uk\n" + rows(NOISE), None),
        ("# l noise signal power\n" + rows(NOISE, "{l} {v} 7"), None),
        ("# C_l of the noise, at low signal to noise\n" + rows(NOISE, "{l} {v} 7"), None),
        (rows(NOISE * (L > 1), "{v:.10g}"), None),
        ("N_l\n" + rows(NOISE * (L > 0), "{v:.10g}"), None),
        ("# not D_l\n" + rows(NOISE), "N_l"),
    ],
    ids=lambda text: repr(text)[:16],
)
def test_noise_spectra(text, form, write):
    spectrum = read_noise_spectrum_uk2(write(text), nside=16, form=form)
    np.testing.assert_allclose(spectrum[2:], NOISE[2:])


@pytest.mark.parametrize(
    ("unit", "size_uk2"),
    [
        ("K^2", 1e12),
        ("Kelvin-squared", 1e12),
        ("(K_CMB)**2", 1e12),
        ("mK, thermodynamic^2", 1e6),
        ("mK2", 1e6),
        ("uK^2 sr", 1),
        ("unknown", 1),
    ],
)
def test_a_fits_spectrum_is_converted_from_its_unit(unit, size_uk2, tmp_path):
    columns = {"E-mode C_l": 0 * NOISE, "Temperature C_l": NOISE / size_uk2}
    table(columns, unit=unit).writeto(tmp_path / "noise.fits")
    np.testing.assert_allclose(read_noise_spectrum_uk2(tmp_path / "noise.fits", nside=16), NOISE)


@pytest.mark.parametrize("unit", ["mK", "nK^2", "K_RJ^2", "uK^2 arcmin^2", "counts", "1/uK^2"])
def test_a_fits_spectrum_in_another_unit_is_refused(unit, tmp_path):
    table({"TEMPERATURE": NOISE}, unit=unit).writeto(tmp_path / "noise.fits")
    with pytest.raises(InputError, match="noise_spectrum_unit"):
        read_noise_spectrum_uk2(tmp_path / "noise.fits", nside=16)


def test_a_key_gives_the_unit_that_a_file_lacks(tmp_path, write):
    hp.write_cl(path := tmp_path / "noise.fits", NOISE / 1e12)
    with pytest.raises(InputError, match="no instrument has; set noise_spectrum_unit"):
        read_noise_spectrum_uk2(path, nside=16)
    np.testing.assert_allclose(read_noise_spectrum_uk2(path, nside=16, unit="K^2"), NOISE)
    with pytest.raises(InputError, match=r"unit is mK\^2, not K\^2"):
        read_noise_spectrum_uk2(write("# mK^2\n" + rows(NOISE)), nside=16, unit="K^2")


@pytest.mark.parametrize("count", [4, 6])
def test_the_temperature_is_taken_from_healpys_spectra(count, tmp_path):
    hp.write_cl(path := tmp_path / "noise.fits", [NOISE] + [2 * NOISE] * (count - 1))
    np.testing.assert_allclose(read_noise_spectrum_uk2(path, nside=16), NOISE)


def test_smoothed_noise_is_not_taken_for_another_unit(write):
    smoothed = 1e-4 * hp.gauss_beam(np.radians(1), 3071) ** 2
    np.testing.assert_allclose(read_noise_spectrum_uk2(write(rows(smoothed)), nside=1024), smoothed)


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f", "'"])
@pytest.mark.parametrize("separator", ["\t", ";"])
def test_thousands_are_not_columns(space, separator, write):
    text = rows(1000 * NOISE, "{l}:{v:_.4f}").replace("_", space).replace(":", separator)
    spectrum = read_noise_spectrum_uk2(write(text.replace(".", ",")), nside=16)
    np.testing.assert_allclose(spectrum, 1000 * NOISE)


@pytest.mark.parametrize("header", [",ells,{}", ",0,1", '"","x","y"', "{} by index"])
def test_a_row_index_is_not_taken_for_l(header, write):
    def indexed(values, name):
        lines = [f"{l - 2},{l},{values[l]}" for l in L[2:]]
        return write("\n".join([header.format(name), *lines]))

    np.testing.assert_allclose(read_beam(indexed(BEAM, "bl"), lmax=32)[2:], BEAM[2:])
    spectrum = read_noise_spectrum_uk2(indexed(NOISE, "nl_tt"), nside=16)
    np.testing.assert_allclose(spectrum[2:], NOISE[2:])


@pytest.mark.parametrize("header", ["l B_l^2", "l bl2", "l W_l", "$b_\\ell^{2}$ of band V"])
def test_a_squared_beam_needs_its_form(header, write):
    path = write(f"# {header}\n" + rows(BEAM**2))
    with pytest.raises(InputError, match="squared beam; set beam_form"):
        read_beam(path, lmax=32)
    np.testing.assert_allclose(read_beam(path, lmax=32, form="b_l^2"), BEAM)


def test_one_of_several_tables_must_be_chosen(tmp_path):
    bands = [table({"BL": BEAM**n, "EIGEN": L / 9}, unit="GHz", EXTNAME=f"B{n}") for n in (3, 1)]
    fits.HDUList([fits.PrimaryHDU(), *bands]).writeto(path := tmp_path / "bands.fits")
    for choice in (None, "B2", 3):
        with pytest.raises(InputError, match="among B3, B1; set beam_table"):
            read_beam(path, lmax=32, table=choice)
    for choice in ("b1", 2):
        np.testing.assert_allclose(read_beam(path, lmax=32, table=choice), BEAM)


def test_a_beam_as_an_image(tmp_path):
    fits.writeto(path := tmp_path / "beam.fits", np.array([BEAM, BEAM**2, BEAM**2, BEAM**3]))
    np.testing.assert_allclose(read_beam(path, lmax=32), BEAM)
    fits.writeto(path, np.array([BEAM, BEAM**2]), overwrite=True)
    with pytest.raises(InputError, match="no image of one or four rows"):
        read_beam(path, lmax=32)


def test_only_the_multipoles_in_use_are_judged(write):
    transfer = BEAM * np.clip((L - 4) / 20, 0, 1)
    np.testing.assert_allclose(read_beam(write(rows(transfer)), lmin=10, lmax=32), transfer)
    held = np.maximum(L, 10)
    beam = read_beam(write(rows(start=10)), lmin=10, lmax=32)
    np.testing.assert_allclose(beam, BEAM[held])
    for below in ("", "2 -1\n3 nan\n"):
        path = write(below + rows(NOISE, start=10) + "48 -1\n60 1\n")
        spectrum = read_noise_spectrum_uk2(path, nside=16, lmin=10)
        np.testing.assert_allclose(spectrum[2:48], NOISE[held][2:])
    with pytest.raises(InputError, match="looks like D_l"):
        read_noise_spectrum_uk2(write(rows(L * (L + 1.0), start=10)), nside=16, lmin=10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rows(NOISE[:40]), "ends at l = 39, .* up to l = 47"),
        (rows(NOISE - 3), "negative at l = 8"),
        ("# l D_l\n" + rows(NOISE), "looks like D_l"),
        (rows(NOISE * L * (L + 1)), "looks like D_l"),
        ("# mK^2, from uK^2\n" + rows(NOISE), "one clear unit"),
        ("# l N_l [uK-arcmin]\n" + rows(NOISE), "one clear unit"),
        ("# l N_l [10^-3 uK^2]\n" + rows(NOISE), "one clear unit"),
        ("# units: arbitrary\n" + rows(NOISE), "one clear unit"),
        ("# K_RJ^2\n" + rows(NOISE / 1e12), "convert the values"),
        ("# K^2\n" + rows(NOISE), "no instrument has"),
        ("# EE, then TT, of the deep field\n" + rows(NOISE, "{l} 7 {v}"), "noise_spectrum_column"),
        ("l N_090 N_150\n" + rows(NOISE, "{l} 7 {v}"), "noise_spectrum_column"),
        ("# l N_l/B_l^2\n" + rows(NOISE), "not the map's N_l"),
        ("# l sqrt(N_l)\n" + rows(NOISE), "not the map's N_l"),
        ("# l N_E\n" + rows(NOISE), "noise_spectrum_column"),
        ("# nK^2\n" + rows(NOISE), "one clear unit"),
        ("# l N_l [mk]\n" + rows(NOISE / 1e6), "one clear unit"),
        ("# l Nl_mk\n" + rows(NOISE / 1e6), "one clear unit"),
        ("0\n" + rows(NOISE * (L > 1), "{v}"), "may be the column's name"),
        ("l signal noise power\n" + rows(NOISE, "{l} 7 {v}"), "noise_spectrum_column"),
        ("# l, C_l, N_l at 150 GHz\n" + rows(NOISE, "{l} 7 {v}"), "noise_spectrum_column"),
        ('"l" "signal" "noise"\n' + rows(NOISE, '"{n}" {l} 7 {v}'), "noise_spectrum_column"),
    ],
    ids=lambda text: repr(text[:12]),
)
def test_noise_spectra_that_are_refused(text, cause, write):
    with pytest.raises(InputError, match=cause):
        read_noise_spectrum_uk2(write(text), nside=16)


def test_public_files(shared_data):
    path = shared_data / "beams" / "wmap_w1_ampl_bl_3yr_v2.txt"
    np.testing.assert_array_equal(read_beam(path, lmax=1024), np.loadtxt(path)[:, 1])
    path = shared_data / "real" / "wmap_lcdm_sz_lens_wmap7_cl_v4.fits"
    np.testing.assert_allclose(read_noise_spectrum_uk2(path, nside=512), hp.read_cl(path)[0])
