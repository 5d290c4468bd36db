"""Downloads of look-alike files, from a server on the loopback interface."""

import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits

from fnlhpc import MockSkies
from fnlhpc.config.load import load_config
from fnlhpc.errors import InputError
from fnlhpc.files.alm import read_alm_uk
from fnlhpc.files.fetch import fetch
from tests.files.fixtures import SKY_UK, load_inputs, table

SIGMA0_MK = {"V1": 3.319, "V2": 2.955, "W1": 5.906, "W2": 6.572, "W3": 6.941, "W4": 6.778}
ALM, SPECTRUM = "alm_l_0001_v3.fits", "cl_wmap5_bao_sn.txt"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        whole = self.server.files[name]
        faults = self.server.faults.get(name)
        body, length = faults.pop() if faults else (whole, len(whole))
        self.send_response(200)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve `files` by name. `faults` lists (body, announced length) answers that come first."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        small = fits_bytes(table({"T": SKY_UK}))
        server.files = {ALM: small, "alm_nl_0001_v3.fits": small, SPECTRUM: b"2 1.25\n3 1.25\n"}
        server.faults, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}/mirror/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fits_bytes(hdu):
    primary, content = fits.PrimaryHDU(), io.BytesIO()
    primary.header["SKYCOORD"] = "Galactic"
    fits.HDUList([primary, hdu]).writeto(content)
    return content.getvalue()


def test_the_wmap7_preset_loads_what_fetch_brings(server, tmp_path):
    with pytest.raises(InputError, match="run `fnlhpc fetch wmap7`"):
        load_inputs(load_config("wmap7"))
    sky_mk, counts, draw = np.random.default_rng(3).random((3, 12 * 512**2), np.float32)
    counts, kept, zeros = 500 + 2000 * counts, draw < 0.7, np.zeros_like(draw)
    cards = {"ORDERING": "NESTED", "NSIDE": 512}
    mask = table({"TEMPERATURE": zeros, "N_OBS": kept.astype("f4")}, **cards)
    server.files["wmap_ext_temperature_analysis_mask_r9_7yr_v4.fits"] = fits_bytes(mask)
    columns = {"TEMPERATURE": sky_mk, "Q_POLARISATION": zeros, "U_POLARISATION": zeros}
    sky = fits_bytes(table(columns | {"N_OBS": counts}, unit="mK,thermodynamic", **cards))
    for name in SIGMA0_MK:
        rows = (f"{l} {np.exp(-l / 900):.6f} 0.01\n" for l in range(1501 if "V" in name else 2001))
        server.files[f"wmap_ampl_bl_{name}_7yr_v4.txt"] = "".join(["# beam\n", *rows]).encode()
        server.files[f"wmap_da_forered_iqumap_r9_7yr_{name}_v4.fits"] = sky

    paths = fetch("wmap7", mirror=server.url)
    inputs = load_inputs(load_config("wmap7"))
    simulated = MockSkies("wmap7").sky(fnl=0, seed=0)
    for path in paths:
        path.unlink()  # 330 MB, which pytest would keep

    nested = hp.ring2nest(512, np.arange(kept.size))
    variance = 1e6 / counts / sum(sigma**-2 for sigma in SIGMA0_MK.values())
    survey = inputs.survey
    assert (survey.frame, survey.nside, len(paths)) == ("galactic", 512, 13)
    assert np.array_equal(survey.mask, kept[nested])
    assert np.allclose(inputs.sky.values_uk, (1000 * sky_mk * kept)[nested], rtol=1e-5)
    weighted = zip(survey.coadd_weights(), survey.channels, strict=True)
    coadded = sum(weight**2 * channel.noise_variance_uk2 for weight, channel in weighted)
    assert np.allclose(coadded, variance[nested], rtol=1e-5)
    assert [channel.beam[0, 1501] > 0 for channel in survey.channels[1:3]] == [False, True]
    # Sibling pixels differ by the same signal everywhere, and by the six channels' co-added noise.
    steps = np.diff(hp.reorder(simulated, r2n=True).reshape(-1, 2)).ravel() ** 2
    slope = np.polyfit(variance.reshape(-1, 2).sum(axis=1, dtype=float), steps, 1)[0]
    assert slope == pytest.approx(1, abs=0.02)


def test_elsner_pairs_are_counted_read_and_not_fetched_twice(server, tmp_path):
    alm = 1e-8 * np.random.default_rng(4).standard_normal((hp.Alm.getsize(1024), 2)) @ [1, 1j]
    alm[[0, 1, 1025]] = 0
    hp.write_alm(tmp_path / "source.fits", [alm, 0 * alm])
    server.files[ALM] = (tmp_path / "source.fits").read_bytes()
    paths = fetch("elsner", tmp_path / "out", mirror=server.url, count=1)
    assert np.allclose(read_alm_uk(paths[0], lmax=1024, t_cmb_k=2.725), alm * 2.725e6, rtol=1e-6)
    assert paths[0].stat().st_mode == (tmp_path / "source.fits").stat().st_mode
    assert fetch("elsner", tmp_path / "out", mirror=server.url, count=1) == paths
    assert server.requests == [path.name for path in paths]


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        (ALM, lambda whole: (whole[:9000], len(whole))),
        (ALM, lambda whole: (whole[:9000], 9000)),
        (ALM, lambda whole: (whole[:2880], None)),
        (ALM, lambda whole: (b"<html>Log in</html>", None)),
        (SPECTRUM, lambda whole: (whole[:7], len(whole))),
        (SPECTRUM, lambda whole: (whole[:-2], None)),
        (SPECTRUM, lambda whole: (b"<html>Log in</html>\n", 20)),
    ],
)
def test_a_half_file_is_retried_and_never_kept(name, fault, server, tmp_path):
    server.faults[name] = [fault(server.files[name])] * 5
    with pytest.raises(InputError, match=f"cannot fetch {server.url}{name}"):
        fetch("elsner", tmp_path, mirror=server.url, count=1)
    assert {path.name for path in tmp_path.iterdir()} <= set(server.files) - {name}
    fetch("elsner", tmp_path, mirror=server.url, count=1)
    assert (tmp_path / name).read_bytes() == server.files[name]
    assert server.requests.count(name) == 6


@pytest.mark.parametrize(
    ("dataset", "count", "cause"),
    [
        ("planck", None, "choose wmap7 or elsner"),
        ("elsner", 0, "from 1 to 1000"),
        ("elsner", 2, "404"),
        ("wmap7", 2, "leave it out"),
    ],
)
def test_refusals(dataset, count, cause, server):
    with pytest.raises(InputError, match=cause):
        fetch(dataset, mirror=server.url, count=count)


def test_a_mirror_is_a_web_address(tmp_path):
    with pytest.raises(InputError, match="not a web address"):
        fetch("wmap7", tmp_path, mirror=str(tmp_path))
