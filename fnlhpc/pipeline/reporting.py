"""Collect what the report shows from a trained run, and write its files."""

import platform
import shlex
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from pydantic import TypeAdapter

import fnlhpc
from fnlhpc.config.load import dump_config
from fnlhpc.errors import InputError
from fnlhpc.estimators.architecture import Architecture, LearningPoint, learning_curve
from fnlhpc.harmonics.transforms import analysis
from fnlhpc.kernels import instruction_set
from fnlhpc.pipeline.adoption import adopt_files
from fnlhpc.pipeline.inputs import load_inputs
from fnlhpc.pipeline.models import Models, training_options, training_prior
from fnlhpc.pipeline.simulator import Simulator
from fnlhpc.pipeline.staleness import refuse_stale_results
from fnlhpc.progress import announce
from fnlhpc.report import skymaps
from fnlhpc.report.content import Content, Provenance, Sky
from fnlhpc.store.hdf5 import AbsentError, DamagedError
from fnlhpc.wavelets.analyser import Analyser, build_analyser, prepare, pyramid_input

if TYPE_CHECKING:
    from fnlhpc.pipeline.stages import Job

Line = TypeVar("Line")
Curves = dict[str, tuple[LearningPoint, ...]]

_LIBRARIES = ("numpy", "scipy", "ducc0", "camb", "astropy", "h5py", "mpi4py", "matplotlib")


def write_report(job: "Job") -> None:
    """Write the figures, the tables and, last, the page. Every rank calls this together."""
    job.comm.on_root(lambda: _require_trained(job))
    job.comm.on_root(lambda: adopt_files(job.directory))
    announce("Writing the report", comm=job.comm)
    curves, _ = _learning_curves(job), job.setup  # reading the set-up needs every rank
    job.comm.on_root(lambda: _write_files(job, curves))


def _require_trained(job: "Job") -> None:
    directory = job.directory
    fix = f"Run `fnlhpc train CONFIG --out {directory.path}` first."
    for path in (directory.models, directory.results):
        if not path.is_file():
            raise InputError(f"{path} does not exist, so there is nothing to report. {fix}")
    if dump_config(directory.read_models(Models).config) != dump_config(job.config):
        raise InputError(f"The results in {directory.path} are from another configuration. {fix}")
    refuse_stale_results(directory, job.config, nthreads=job.nthreads)


def _stored_lines(
    job: "Job", path: Path, key: str, line: type[Line]
) -> dict[str, tuple[Line, ...]]:
    """Return a file's lines by wavelet, or none if it is absent, damaged or from other training."""
    try:
        stored = job.directory.read_json(path)
    except (AbsentError, DamagedError):
        return {}
    if stored.get("training") != key:
        return {}
    return TypeAdapter(dict[str, tuple[line, ...]]).validate_python(stored["wavelets"])  # type: ignore[valid-type]


def _learning_curves(job: "Job") -> Curves:
    config, directory, comm = job.config, job.directory, job.comm
    path, key = directory.learning_curve, job.training_id
    if curves := comm.on_root(lambda: _stored_lines(job, path, key, LearningPoint)):
        return curves
    ensemble = job.ensemble()
    for name, bank in job.setup.banks.items():
        curves[name] = ()
        with suppress(InputError):  # a network trained on a few skies may not respond at all
            curves[name] = learning_curve(
                ensemble.simulations(name, bank.layout),
                training_prior(config, bank),
                training_options(config, name),
                bound=job.setup.bound,
                comm=comm,
            )
    lines = {name: list(map(asdict, points)) for name, points in curves.items()}
    comm.on_root(lambda: directory.write_json(path, {"training": key, "wavelets": lines}))
    return curves


def _write_files(job: "Job", curves: Curves) -> None:
    from fnlhpc.report.page import build_report  # matplotlib, on root alone

    directory = job.directory
    estimators = directory.read_models(Models).estimators
    content = Content(
        results=directory.read_results(),
        networks={
            name: estimators[f"{name}/nn"] for name in job.setup.banks if f"{name}/nn" in estimators
        },
        guided=tuple(n for n, bank in job.setup.banks.items() if training_prior(job.config, bank)),
        learning_curves=curves,
        scan=_stored_lines(job, directory.scan, job.training_id, Architecture),
        sky=_sky(job),
        provenance=_provenance(job, directory.write_config(dump_config(job.config))),
    )
    # The map has only just been read, and the learning curves can take hours.
    refuse_stale_results(directory, job.config, nthreads=job.nthreads)
    directory.write_report(*build_report(content))


def _sky(job: "Job") -> Sky:
    """Draw the channels' map, or else a simulated sky."""
    config, setup = job.config, job.setup
    observed = load_inputs(config).sky if any(c.map for c in config.channel) else None
    if observed:
        values = observed.values_uk
    else:
        simulator = Simulator(setup.sky, config.simulations, seed=config.seed)
        values = simulator.parts("setup_gaussian", 0, nthreads=job.nthreads)[0]
    analyser = build_analyser(setup.design)
    values = prepare(analyser, values, nthreads=job.nthreads)
    return Sky(
        source=observed.source if observed else None,
        is_mock=bool(observed and observed.is_mock),
        frame=setup.sky.frame,
        masked=skymaps.masked_sky(values, setup.design.mask),
        wavelets=_wavelet_maps(job, analyser, values),
    )


def _wavelet_maps(
    job: "Job", analyser: Analyser, sky: np.ndarray
) -> dict[str, list[skymaps.SkyImage]]:
    design, plan, images = analyser.design, analyser.plan, {}
    alm = analysis(plan, sky, nthreads=job.nthreads)
    for name in job.setup.banks:
        if name == "hw":
            seen = pyramid_input(analyser, sky)
            images[name] = skymaps.healpix_details(seen, design.mask, levels=design.hw_levels)
            continue
        windows = design.windows[name]
        titles = [f"filter {n} of {len(windows)}" for n in range(1, len(windows) + 1)]
        if name == "smhw":  # its first window is the unfiltered map, which is already shown
            scales = job.config.analysis.smhw_scales_arcmin
            windows, titles = windows[1:], [f"R = {scale:g}′" for scale in scales]
        else:  # matched filters come in order of importance, not of scale
            windows = windows[: skymaps.MAPS_PER_WAVELET]
        images[name] = skymaps.filtered_maps(
            plan, alm, design.mask, windows, titles, nthreads=job.nthreads
        )
    return images


def _provenance(job: "Job", config_path: Path) -> Provenance:
    launcher = ["mpiexec", "-n", str(job.comm.size)] if job.comm.size > 1 else []
    config = str(config_path.absolute())
    return Provenance(
        command=shlex.join([*launcher, "fnlhpc", "run", config, "--out", "repeat"]),
        config_toml=dump_config(job.config),
        software={
            "fnlhpc": fnlhpc.__version__,
            "Python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
            "instruction set": f"{instruction_set()} ({platform.machine()})",
        },
        fingerprint=job.fingerprint,
    )
