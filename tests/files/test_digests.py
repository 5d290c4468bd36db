import os

import pytest

from fnlhpc.files import digests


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
