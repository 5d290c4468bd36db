"""Format 1, and its way to format 2. No other module knows that format.

Each file states its own format and is replaced whole, with setup.h5 last. So a run opens, and its
migration resumes, wherever a kill has stopped it. Chunks are the same in both formats.
"""

import hashlib
import json
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import tomli_w

from fnlhpc.files.digests import abbreviate
from fnlhpc.progress import announce
from fnlhpc.store.directory import RunDirectory
from fnlhpc.store.hdf5 import AbsentError, DamagedError, Tree, encode, listed

_AXES = {"fields": ["T"], "shapes": ["local"], "powers": np.arange(4)[:, None]}
_DEFAULTS = """{
"seed": 1, "cosmology.preset": "planck2018", "cosmology.lensed": true,
"sky.lmin": 2, "sky.mask_threshold": 0.9, "sky.mask.holes": 700, "sky.mask.hole_radius_deg": 0.6,
"channel.pixel_window": true, "simulations.gaussian": 1000, "simulations.pairs": 200,
"simulations.rotations": false, "simulations.test_gaussian": 0, "simulations.test_pairs": 0,
"analysis.fields": ["T"], "analysis.shapes": ["local"], "analysis.each_field": true,
"analysis.wavelets": ["matched", "smhw", "hw"], "analysis.smhw_scales_arcmin":
[2.9, 4.5, 6.9, 10.6, 16.3, 24.9, 38.3, 58.7, 90.1, 138.3, 212.3, 325.8, 500.0, 767.3],
"analysis.theory_weights": true, "analysis.linear_term": true, "analysis.normalisation": "model",
"network.hidden_nodes": 0, "network.classes": 9, "network.values_per_pair": 20,
"network.stop": "held-out",
"analysis.coadd": "pixel", "analysis.weights": "equal", "simulations.lensing": false
}"""
_OUTPUTS = re.compile(
    r"(results|scan|learning_curve)\.json|report\.html|table\.(csv|tex)|figures/(overview|maps|"
    r"checks-(power|pattern)|(training-size|true-positives|dispersion|gaussian|response|"
    r"distributions|trajectory|scan-sigma|scan-evidence)-(matched|smhw|hw))\.pdf"
)
_SAMPLES, _SAMPLE_BYTES = 16, 2**18


def read(directory: RunDirectory, path: Path, *, deep: bool = True) -> Tree:
    """Return `directory.read` of a file of either format, as format 2. It writes nothing."""
    tree = directory.read(path, deep=deep)
    if tree["format_version"] > 1:
        return tree
    tree |= _AXES | {"setup_id": directory.setup_id()}
    if path == directory.setup:
        tree["defaults"] = _DEFAULTS
    if "setup" in tree:
        tree |= _setup(tree.pop("setup"), json.loads(tree["fingerprint"]))
    if "models" in tree:
        tree |= _models(tree.pop("models"))
    return tree


def read_results(directory: RunDirectory) -> dict[str, Any]:
    """Return the contents of results.json of either format, as format 2."""
    results = directory.read_results()
    if "shapes" not in results:
        own = {key: results[key] for key in ("bound", "headline", "estimators")}
        limits = {key: results[key] for key in ("lmin", "lmax", "f_sky")}
        shapes: Tree = {"local": own | {"unavailable": {}, "differences": {}}}
        results = {
            "fields": ["T"],
            "coverage": {"T": limits},
            "shapes": shapes,
            "joint": None,
        } | results
    return results


def migrate(
    directory: RunDirectory, fingerprint: Mapping[str, str], files: Mapping[str, list[Path]]
) -> None:
    """Rewrite a run of format 1, unless `fingerprint` is not its. The caller holds the lock.

    `files` are users' simulations, by key. Format 1 has the digest of only a sample of each.
    """
    if directory.read(directory.setup, deep=False)["format_version"] > 1:
        return
    stored = directory.read_fingerprint()
    for name, paths in files.items():
        for number, path in enumerate(paths, start=1):
            key = f"simulations.{name}[{number}]"
            if key in stored and stored[key] == _sampled_digest(path):
                stored[key] = fingerprint[key]
    directory.refuse_changes(stored, fingerprint)
    announce(f"Migrating {directory.path} to format 2")
    _adopt_outputs(directory)
    for path in (directory.statistics, directory.models):
        with suppress(AbsentError, DamagedError):  # a run makes these again
            directory.write(path, encode(read(directory, path)))
    setup = read(directory, directory.setup) | {"fingerprint": json.dumps(stored)}
    directory.write(directory.setup, encode(setup))


def _adopt_outputs(directory: RunDirectory) -> None:
    """Format 1 has no ledger, so any output may hold a user's edits. A copy of each is kept."""
    for path in [*directory.path.glob("*.*"), *directory.path.glob("figures/*.pdf")]:
        name = path.relative_to(directory.path)
        if _OUTPUTS.fullmatch(name.as_posix()) and path.is_file() and not path.is_symlink():
            directory.ledger.write(directory.path / "format-1" / name, path.read_bytes())
            directory.ledger.adopt(path)
    with suppress(OSError, ValueError):  # a configuration that is the user's stays so
        tables = tomllib.loads(text := directory.config.read_bytes().decode())
        if text == tomli_w.dumps(tables) and "classes" in tables.get("network", {}):
            directory.ledger.adopt(directory.config)


def _sampled_digest(path: Path) -> str:
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as stream:
        for start in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
            stream.seek(start)
            digest.update(stream.read(_SAMPLE_BYTES))
    return abbreviate(digest)


def _setup(old: Tree, fingerprint: dict[str, str]) -> Tree:
    sky, design, bands = old["sky"], old["design"], old["bands"]
    channels = {
        place: {"name": sky["noise_keys"][place]} | {k: v[None] for k, v in channel.items()}
        for place, channel in sky["instrument"]["channels"].items()
    }
    survey = {
        "nside": design["nside"],
        "lmin": np.array([old["lmin"]]),
        "lmax": np.array([design["lmax"]]),
        "masks": design["mask"][None],
        "signal_cl": sky["cl"][:, None, None],
        "frame": sky.get("frame"),
        "pixel_window": sky["pixel_window"],
        "channels": channels,
        "combinations": {},
        "depths": {},
    }
    if "simulations.noise_maps" in fingerprint:  # their spectrum was kept only by band
        band = np.searchsorted(bands["edges"][1:-1], np.arange(design["lmax"] + 1), side="right")
        spectrum = (bands["noise_fraction"] / bands["white_noise_gain"])[None, band]
        variance = design["noise_pattern"][None] + 1
        survey["measured_noise"] = {"spectrum_uk2": spectrum, "variance": variance}
    factors = {k: v[:, None] if "windows" in k else v for k, v in sky["factors"].items()}
    names = [name for name in ("matched", "smhw", "hw") if name in old["banks"]]
    return {
        "survey": survey,
        "fisher": np.array([[old["bound"] ** -2]]),
        "information": {"T": bands["fisher_share"][None] / old["bound"] ** 2},
        "linear_lmax": 0,
        "simulator": {"local": factors},
        "banks": {name: _bank(name, old["banks"][name], design, fingerprint) for name in names},
    }


def _bank(name: str, old: Tree, design: Tree, fingerprint: dict[str, str]) -> Tree:
    if name == "hw":
        grids = listed(design.get("noise_energy", {}).get("grids", {}))
        filters = {f"noise_energy_{place}": grid for place, grid in enumerate(grids)}
        filters |= {"window": design["hw_window"]} if "hw_window" in design else {}
        return old["layout"] | {"filters": filters | {"levels": design["hw_levels"]}}
    filters = {"windows": design["windows"][name][:, None]}
    filters["depth_weights"] = np.tile([1.0, 0.0], (len(filters["windows"]), 1))
    if name == "smhw":
        scales = re.findall(r"[^(), ]+", fingerprint["analysis.smhw_scales_arcmin"])
        filters["scales_arcmin"] = np.array(scales, float)
    means = {"local": old["prior"]["mean"]} | {k: old[k] for k in ("lensing_isw", "point_sources")}
    covariance = old["prior"]["covariance"]
    return old["layout"] | {"filters": filters, "means": means, "covariance": covariance}


def _models(old: Tree) -> Tree:
    methods: Tree = {}
    for bank in ("matched", "smhw", "hw"):
        for name, estimator in old["estimators"].items():
            if unquote(name).startswith(f"{bank}/"):
                methods.setdefault(bank, {})[estimator["method"]] = _method(estimator)
    sources = {"hw": old["hw_sources"]} if "hw_sources" in old else {}
    return {
        "config": old["config_toml"],
        "digests": "{}",
        "template_uk": old["template_uk"][None] if "template_uk" in old else None,
        "simulated_means": {"point_sources": sources},
        "estimators": {"local": methods},
    }


def _method(old: Tree) -> Tree:
    fits, calibration, summary = old["fits"], old["calibration"], old["summary"]
    for fit in fits.values():
        fit |= fit.pop("readout", {"layers": {}})
        if fit["layers"]:
            fit["curve"] = np.array([fit.pop("curve_raw"), fit.pop("curve_fnl")])
    for name in ("sigma", "raw_spread", "raw_slope"):
        calibration[name] = np.array([old[name]["value"], old[name]["error"]])
    estimates = [summary[name]["estimates"] for name in ("gaussian_raw", "gaussian")]
    calibration["gaussian_estimates"] = np.array(estimates)
    calibration["departure"] = np.zeros((2, 2, calibration["fnl"].size))  # its belts were Gaussian
    kept = {name: old.get(name) for name in ("fits", "calibration", "trajectory", "evidence")}
    return kept | {"fnl_range": old.get("fnl_range", np.inf)}
