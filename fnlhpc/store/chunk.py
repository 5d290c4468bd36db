"""Chunks: a few consecutive simulations of one kind in a checksummed HDF5 file."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from fnlhpc.sky.realisation import KINDS
from fnlhpc.store.directory import RunDirectory
from fnlhpc.store.hdf5 import FORMAT_VERSION, by_path, read_tree
from fnlhpc.wavelets.statistics import Statistics, join

# Part of the format. A pair costs two or three Gaussian skies, so all chunks take about as long.
CHUNK_SIZES = {name: 4 if kind.has_parts else 8 for name, kind in KINDS.items()}
_CHUNKS_PER_FOLDER = 1000
_HEADER_BYTES = 512  # HDF5's user block, which the library skips


@dataclass(frozen=True)
class Chunk:
    """Chunk `number` of a kind, of which the run wants the first `wanted` simulations."""

    kind: str
    number: int
    wanted: int

    @property
    def first(self) -> int:
        """The index of its first simulation."""
        return self.number * CHUNK_SIZES[self.kind]

    @property
    def cost(self) -> float:
        """The rough cost of one of its simulations, in Gaussian skies."""
        return KINDS[self.kind].cost


def plan_chunks(wanted: Mapping[str, int]) -> list[Chunk]:
    """Return the chunks that hold simulations 0 to count − 1 of each kind."""
    return [
        Chunk(kind, number, min(CHUNK_SIZES[kind], count - first))
        for kind, count in sorted(wanted.items())
        for number, first in enumerate(range(0, count, CHUNK_SIZES[kind]))
    ]


class ChunkStore:
    """The chunks of one set-up. One that is damaged, misplaced or another set-up's is absent."""

    def __init__(self, directory: RunDirectory, setup_id: str) -> None:
        self.directory, self.setup_id = directory, setup_id

    def path(self, chunk: Chunk) -> Path:
        """Return where the chunk lives."""
        folder = f"{chunk.kind}-{chunk.number // _CHUNKS_PER_FOLDER:03d}"
        return self.directory.chunks / folder / f"{chunk.number:06d}.h5"

    def write(self, chunk: Chunk, parts: list[Statistics]) -> None:
        """Store the chunk's first simulations. What the first part lacks is left out."""
        skies = join(parts)
        image = io.BytesIO()
        with h5py.File(image, "w", userblock_size=_HEADER_BYTES) as file:
            file.attrs.update(format_version=FORMAT_VERSION, kind=chunk.kind, first=chunk.first)
            file.update(skies.arrays)
        content = image.getbuffer()
        content[:_HEADER_BYTES] = self._header(chunk, len(skies), content[_HEADER_BYTES:])
        self.directory.write(self.path(chunk), content)

    def count(self, chunk: Chunk) -> int:
        """Return how many of the chunk's wanted simulations are stored."""
        return min(self._verified(chunk)[0], chunk.wanted)

    def read(self, chunk: Chunk) -> dict[str, np.ndarray]:
        """Return the stored, wanted simulations as (count, ...) arrays; empty if there are none."""
        count, content = self._verified(chunk)
        if not count:
            return {}
        with h5py.File(io.BytesIO(content), "r") as file:
            return {name: rows[: chunk.wanted] for name, rows in by_path(read_tree(file)).items()}

    def _verified(self, chunk: Chunk) -> tuple[int, bytes]:
        """Check the bytes before HDF5 parses them: damaged metadata can crash the library."""
        try:
            content = self.path(chunk).read_bytes()
            count = int(content[:4])
        except (FileNotFoundError, ValueError):
            return 0, b""
        header = self._header(chunk, count, memoryview(content)[_HEADER_BYTES:])
        return (count, content) if content.startswith(header) else (0, b"")

    def _header(self, chunk: Chunk, count: int, body: memoryview) -> bytes:
        identity = f"{count:04d} {chunk.kind} from {chunk.first} setup {self.setup_id}"
        digest = hashlib.sha256(identity.encode())
        digest.update(body)
        return f"{identity} sha256 {digest.hexdigest()}\n".encode().ljust(_HEADER_BYTES, b"\0")
