"""The checksums of the files that a run wrote, which tell them from users' own and edited ones."""

import hashlib
import itertools
import json
from pathlib import Path

from fnlhpc.files.atomic import explain_write_errors, write_atomically
from fnlhpc.progress import announce


class Ledger:
    """Writes and deletes files under `folder`, sparing any whose bytes it did not write."""

    def __init__(self, folder: Path, *, staging: Path) -> None:
        self._folder, self._staging = folder, staging
        self._path = folder / ".written.json"

    def files(self) -> list[Path]:
        """Return every path that has been written, whatever is there today."""
        return [self._folder / name for name in self._read()]

    def owns(self, path: Path) -> bool:
        """Return whether the file is there, and as the run wrote it."""
        return _checksum_of(path) in self._read().get(self._name(path), [])

    def adopt(self, path: Path) -> None:
        """Take a file that is there as the run's."""
        self._enter(path, str(_checksum_of(path)))

    def remove(self, path: Path) -> None:
        """Delete the file if it is the run's."""
        if self.owns(path):
            with explain_write_errors(path):
                path.unlink(missing_ok=True)

    def vacate(self, path: Path) -> None:
        """Delete the file if it is the run's, and otherwise rename it."""
        self.remove(path)
        if _is_taken(path):
            names = (_tagged(path, f"kept-{number}") for number in itertools.count(1))
            kept = next(name for name in names if not _is_taken(name))
            with explain_write_errors(kept):
                path.rename(kept)
            announce(f"{path} may hold your edits, so it is kept as {kept.name}")

    def replace(self, path: Path, content: bytes) -> None:
        """Write at `path` itself, renaming a user's file that is there."""
        if not self.owns(path):
            self.vacate(path)
        self.write(path, content)

    def write(self, path: Path, content: bytes) -> Path:
        """Write at `path`, or beside a user's file that is there. Return where it went."""
        checksum, beside = hashlib.sha256(content).hexdigest(), _tagged(path, "fnlhpc")
        found = _checksum_of(path)
        if _is_taken(path) and found != checksum and not self.owns(path):
            if _checksum_of(beside) != checksum:
                announce(f"{path} is yours, so the run's own goes in {beside.name}")
            return self.write(beside, content)
        self._enter(path, checksum)
        if found != checksum:
            write_atomically(path, content, staging=self._staging)
        self.remove(beside)
        return path

    def _enter(self, path: Path, checksum: str) -> None:
        entries, name = self._read(), self._name(path)
        if checksum not in entries.get(name, []):
            # The version on disk stays listed, in case a kill comes before it is replaced.
            entries[name] = [str(_checksum_of(path)), checksum] if self.owns(path) else [checksum]
            text = json.dumps(entries, indent=2)
            write_atomically(self._path, text.encode(), staging=self._staging)

    def _read(self) -> dict[str, list[str]]:
        try:
            return json.loads(self._path.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()


def _checksum_of(path: Path) -> str | None:
    """Return None for what no run writes: a link, a folder or an unreadable file."""
    try:
        return None if path.is_symlink() else hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _tagged(path: Path, tag: str) -> Path:
    return path.with_name(f"{path.stem}.{tag}{path.suffix}")
