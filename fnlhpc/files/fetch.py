"""Download a public data set. A file gets its final name only once it is whole."""

import os
from pathlib import Path
from typing import Any

import pooch

from fnlhpc.errors import InputError
from fnlhpc.files import tables
from fnlhpc.files.datasets import ELSNER_PAIRS, elsner_urls, wmap7_urls
from fnlhpc.files.text import read_table
from fnlhpc.progress import Progress

_RETRIES = 3


def fetch(
    dataset: str,
    directory: str | os.PathLike[str] | None = None,
    *,
    mirror: str | None = None,
    count: int | None = None,
) -> list[Path]:
    """Download what `directory` lacks of a data set, and return the paths of all its files.

    Parameters
    ----------
    dataset : "wmap7" or "elsner"
    directory : the folder for the files; by default data/<dataset>, where presets look
    mirror : the http(s) address of a folder that holds the same file names
    count : for "elsner", how many pairs; by default all
    """
    urls = {url.rpartition("/")[2]: url for url in _urls(dataset, count)}
    if mirror is not None:
        if not mirror.startswith(("http://", "https://")):
            raise InputError(f"mirror {mirror!r} is not a web address; start it with https://")
        urls = {name: f"{mirror.rstrip('/')}/{name}" for name in urls}
    folder = Path("data", dataset) if directory is None else Path(directory)
    missing = [name for name in urls if not (folder / name).is_file()]
    present = len(urls) - len(missing)
    with Progress(f"Fetching {dataset}", len(urls), done=present) as progress:
        for done, name in enumerate(missing, start=present + 1):
            _retrieve(urls[name], folder / name)
            progress.update(done)
    return [folder / name for name in urls]


def _urls(dataset: str, count: int | None) -> list[str]:
    if dataset == "elsner":
        if count is not None and not 1 <= count <= ELSNER_PAIRS:
            raise InputError(f"count should be from 1 to {ELSNER_PAIRS}, not {count}")
        return elsner_urls(count or ELSNER_PAIRS)
    if dataset != "wmap7":
        raise InputError(f"{dataset}: no such data set; choose wmap7 or elsner")
    if count is not None:
        raise InputError("count limits the pairs of elsner; wmap7 comes whole, so leave it out")
    return wmap7_urls()


def _retrieve(url: str, path: Path) -> None:
    # Pooch downloads to a temporary file, renames it on success, and retries on ValueError.
    source = pooch.Pooch(
        path.parent, "", {path.name: None}, urls={path.name: url}, retry_if_failed=_RETRIES
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        source.fetch(path.name, downloader=_download_whole)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot fetch {url} to {path.parent}: {error}; check the network and the folder, or "
            "give a mirror, and run the command again (finished files are kept)"
        ) from None


def _download_whole(url: str, temporary: str, source: pooch.Pooch) -> None:
    """Download and check a file. No checksum is known, so its length and structure must do."""
    path, responses = Path(temporary), list[Any]()
    path.unlink()  # made afresh, it gets the user's usual permissions and not a temporary's
    download = pooch.HTTPDownloader(
        chunk_size=1 << 20,
        headers={"Accept-Encoding": "identity"},
        hooks={"response": lambda response, **_: responses.append(response)},
    )
    download(url, temporary, source)
    announced = responses[-1].headers.get("Content-Length")
    if announced is not None and responses[-1].raw.tell() != int(announced):
        raise ValueError(f"{responses[-1].raw.tell()} of {announced} bytes arrived")
    try:
        if url.endswith(".fits"):
            _require_whole_fits(path)
        else:
            read_table(path)
    except InputError:
        raise ValueError("what arrived is truncated, or is another kind of file") from None
    if announced is None and url.endswith(".txt") and not path.read_bytes().endswith(b"\n"):
        raise ValueError("what arrived ends in the middle of a line")


def _require_whole_fits(path: Path) -> None:
    with tables.open_fits(path) as hdus:
        tables.first_table(hdus, path)
        for table in tables.tables(hdus):
            tables.require_whole(table, path)
