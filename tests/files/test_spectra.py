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
    return "".join(line.format(l=l, v=v) + "\n" for l, v in enumerate(values) if l >= start)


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
        (rows(np.where(L == 9, np.nan, BEAM)), "at l = 9 is nan"),
        (rows(100 * BEAM), "normalised to 1"),
        (rows(start=5), "do not start at 0, 1 or 2"),
        (rows().replace("\n7 ", "\n#7 "), "l = 6 is followed by 8"),
        (rows().replace("\n7 ", "\n7 x"), "line 8, '7 x"),
        (rows() + "48", "line 49"),
        (rows(line="{v:.5f}").replace(".", ","), "points as decimal marks"),
        ("# nothing\n", "no rows of plain numbers"),
        (rows().replace("0 1\n", "0 n/a\n"), "line 1, '0 n/a'"),
        (rows(line="{l},{v} dB"), "only l reads as numbers"),
        (rows().replace("0 1\n", "0 1,000\n"), "both 1,000 and 0.999 occur"),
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
        ("# not D_l\n" + rows(NOISE), "N_l"),
    ],
    ids=lambda text: repr(text)[:16],
)
def test_noise_spectra(text, form, write):
    spectrum = read_noise_spectrum_uk2(write(text), nside=16, form=form)
    np.testing.assert_allclose(spectrum[2:], NOISE[2:])


def test_a_fits_spectrum_is_converted_from_its_unit(tmp_path):
    table({"TEMPERATURE": NOISE / 1e12}, unit="K^2").writeto(tmp_path / "noise.fits")
    np.testing.assert_allclose(read_noise_spectrum_uk2(tmp_path / "noise.fits", nside=16), NOISE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rows(NOISE[:40]), "ends at l = 39, .* up to l = 47"),
        (rows(NOISE - 3), "negative at l = 8"),
        ("# l D_l\n" + rows(NOISE), "looks like D_l"),
        (rows(NOISE * L * (L + 1)), "looks like D_l"),
        ("# mK^2, from uK^2\n" + rows(NOISE), "one clear unit"),
        ("# nK^2\n" + rows(NOISE), "one clear unit"),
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
