import hashlib
import os

import healpy as hp
import numpy as np
import pytest

import fnlhpc
from fnlhpc.pipeline import digests
from fnlhpc.store.directory import RunDirectory
from tests import runs


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """Use an empty cache. Lists the files that have been read."""
    paths, digest = [], digests._digest
    monkeypatch.setenv("FNLHPC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "_digest", lambda path: paths.append(path) or digest(path))
    return paths


def digest_of(path):
    return digests.file_digests([path], listed_as="*.fits")[0]


def flip_a_bit(path, position):
    """Change the file in place, and put its size and modification time back."""
    stat, content = path.stat(), bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_every_byte_counts_and_a_file_is_read_once(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_AFTER_S", -1)
    path = tmp_path / "sky.fits"
    path.write_bytes(bytes(12_600_000))
    seen = {digest_of(path)}
    for position in (300_000, 6_000_000, -1):
        flip_a_bit(path, position)
        seen |= {digest_of(path), digest_of(path)}
    assert len(seen) == len(reads) == 4


def test_a_file_just_written_is_not_remembered(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_AFTER_S", 3600)
    (tmp_path / "sky.fits").write_text("sky")
    assert digest_of(tmp_path / "sky.fits") == digest_of(tmp_path / "sky.fits")
    assert len(reads) == 2


def test_a_stored_sample_of_a_file_resumes_and_gains_the_whole_digest(tmp_path):
    def write_noise(number):
        noise = np.random.default_rng(number).normal(size=12 * 16**2)
        hp.write_map(tmp_path / f"{number}.fits", 20 * noise, column_units="uK")
        os.truncate(tmp_path / f"{number}.fits", 2880 * 2000)  # padded, so that samples leave gaps

    def sample(number):
        content = (tmp_path / f"{number}.fits").read_bytes()
        pieces = (content[start : start + 2**18] for start in range(0, 5_760_000, 360_000))
        return "sha256:" + hashlib.sha256(b"5760000" + b"".join(pieces)).hexdigest()[:16]

    def store_samples():
        samples = {f"simulations.noise_maps[{number}]": sample(number) for number in (1, 2)}
        directory.extend_fingerprint(directory.read_fingerprint() | samples)

    simulations = {"noise_maps": str(tmp_path / "*.fits"), "gaussian": None, "pairs": 0}
    config = runs.changed(runs.TINY, simulations=simulations, analysis={"wavelets": ["matched"]})
    directory = RunDirectory(tmp_path / "run")
    write_noise(1), write_noise(2)
    fnlhpc.simulate(config, directory.path)
    first = directory.setup_id()
    store_samples()
    write_noise(3)
    fnlhpc.simulate(config, directory.path)
    assert (directory.setup_id(), directory.gathered_counts()) == (first, {"gaussian": 3})

    for position in (300_000, 400_000):  # in a gap, then in a sample
        flip_a_bit(tmp_path / "2.fits", position)
        with pytest.raises(fnlhpc.InputError, match=r"settings: simulations.noise_maps\[2\] "):
            fnlhpc.simulate(config, directory.path)
        store_samples()
