"""The stages of a run: set up, simulate, train and report. Every rank calls them together."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from typing import Any

from fnlhpc.cluster.resources import check_memory
from fnlhpc.config.load import dump_config, load_config
from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.estimators import architecture
from fnlhpc.estimators.training import Estimator
from fnlhpc.parallel import Communicator
from fnlhpc.pipeline.adoption import adopt_files
from fnlhpc.pipeline.checks import MismatchError, refuse_wrong_unit
from fnlhpc.pipeline.chunks import compute_missing, gather
from fnlhpc.pipeline.counts import require_enough, resources_of, wanted_counts
from fnlhpc.pipeline.ensemble import Ensemble, read_ensemble
from fnlhpc.pipeline.inputs import Inputs, load_inputs, simulation_fingerprint
from fnlhpc.pipeline.models import (
    Models,
    train_estimators,
    training_key,
    training_options,
    training_prior,
)
from fnlhpc.pipeline.own_simulations import refuse_wrong_response
from fnlhpc.pipeline.preflight import refuse_hopeless_map, refuse_hopeless_survey
from fnlhpc.pipeline.setup import NUMERICS_VERSION, Setup, build_setup
from fnlhpc.pipeline.shifts import simulate_hw_sources
from fnlhpc.pipeline.simulator import Simulator
from fnlhpc.pipeline.staleness import measured_files
from fnlhpc.pipeline.trained import TrainedRun
from fnlhpc.progress import Progress, announce
from fnlhpc.store.directory import RunDirectory
from fnlhpc.wavelets.analyser import Record, analyse, build_analyser


@dataclass(frozen=True)
class Job:
    """A configuration at work in its directory."""

    config: Config
    fingerprint: dict[str, str]
    directory: RunDirectory
    comm: Communicator
    nthreads: int

    @cached_property
    def setup(self) -> Setup:
        """Read back from the store, so that every rank and every restart uses the same bits."""
        return self.comm.on_root(lambda: self.directory.read_setup(Setup))

    @cached_property
    def training_id(self) -> str:
        """Text that changes whenever the estimators would, to key what is derived from them."""
        return self.comm.on_root(self.directory.setup_id) + training_key(self.config)

    def ensemble(self) -> Ensemble:
        setup = self.setup
        return self.comm.on_root(lambda: read_ensemble(self.directory, self.config, setup))


def open_job(config: Config, directory: RunDirectory, *, comm: Communicator, nthreads: int) -> Job:
    """Refuse what can be refused before anything is written."""
    check_memory(comm.on_root(lambda: resources_of(config)), comm=comm, nthreads=nthreads)
    fingerprint = comm.on_root(lambda: simulation_fingerprint(config))
    fingerprint["numerics_version"] = str(NUMERICS_VERSION)
    return Job(config, fingerprint, directory, comm, nthreads)


def set_up(job: Job, *, will_train: bool) -> None:
    """Store the set-up, or check that the stored one fits. The caller holds the lock."""
    config, directory = job.config, job.directory

    def on_root() -> None:
        is_new = not directory.has_setup()
        if not is_new:
            directory.check_fingerprint(job.fingerprint)
        inputs = load_inputs(config)
        if is_new:
            announce(f"Setting up nside {inputs.nside}, lmax {inputs.lmax}")
        setup = build_setup(config, inputs) if is_new else directory.read_setup(Setup)
        if is_new:
            refuse_hopeless_survey(setup)
        if is_new or directory.read_fingerprint() != job.fingerprint:
            refuse_wrong_response(config, setup)
        if inputs.sky and directory.statistics.exists():  # the whole checks are then at hand
            refuse_wrong_unit(setup, inputs.sky)
        elif inputs.sky:
            refuse_hopeless_map(config, setup, inputs.sky)
        if will_train:
            require_enough(config, setup.banks)
        adopt_files(directory)
        if is_new:
            directory.write_setup(setup, job.fingerprint)
            directory.check_fingerprint(job.fingerprint)  # another task may have come first
        # Stored files get their whole digests here. Added ones count once `simulate` reads them.
        directory.extend_fingerprint({k: job.fingerprint[k] for k in directory.read_fingerprint()})
        if not directory.models.exists():  # after that, it changes only with the models
            directory.write_config(dump_config(config))

    job.comm.on_root(on_root)


def set_up_once(job: Job) -> None:
    """Let the first of many tasks set up. The others wait, and then need no lock."""

    def is_ready() -> bool:
        return job.directory.has_setup() and job.directory.read_fingerprint() == job.fingerprint

    if not job.comm.on_root(is_ready):
        with job.directory.lock(comm=job.comm, wait=True):
            if not job.comm.on_root(is_ready):
                set_up(job, will_train=False)
                _record_added_files(job)


def simulate(job: Job, task: tuple[int, int] | None = None) -> None:
    """Make the simulations that the directory lacks, or one array task's share of them."""

    def make_compute() -> Callable[[str, int], Record]:
        simulator = Simulator(job.setup.sky, job.config.simulations, seed=job.config.seed)
        analyser = build_analyser(job.setup.design)
        return lambda kind, index: analyse(analyser, simulator.parts(kind, index))

    if task is None:  # an array's tasks do this in `set_up_once`, under the lock
        _record_added_files(job)
    wanted = wanted_counts(job.config)
    compute_missing(
        job.directory, wanted, make_compute, comm=job.comm, nthreads=job.nthreads, task=task
    )


def gather_statistics(job: Job) -> None:
    gather(job.directory, wanted_counts(job.config), comm=job.comm)


def train(job: Job) -> dict[str, Any]:
    """Gather the statistics, train unless nothing has changed, and measure the channels' map."""
    config, directory, comm = job.config, job.directory, job.comm
    gather_statistics(job)
    estimators = comm.on_root(lambda: _still_valid(job))
    estimators = estimators or train_estimators(config, job.setup, job.ensemble(), comm=comm)
    hw_sources = simulate_hw_sources(config, job.setup, comm=comm)

    def on_root() -> dict[str, Any]:
        # Digests first: a map that is replaced while it is read then counts as changed.
        digests, inputs = measured_files(config), load_inputs(config)
        models = Models(dump_config(config), estimators, inputs.template_uk, hw_sources)
        directory.remove_results()
        directory.write_models(models, digests)
        directory.write_config(models.config_toml)
        return _write_results(job, inputs)

    return comm.on_root(on_root)


def report(job: Job) -> None:
    from fnlhpc.pipeline.reporting import write_report  # only this stage needs matplotlib

    write_report(job)


def scan(job: Job, hidden_nodes: Sequence[int], classes: Sequence[int]) -> dict[str, list[Any]]:
    """Compare architectures for each bank, and store the table for the report."""
    config, comm = job.config, job.comm
    for nodes, count in product(hidden_nodes, classes):  # the configuration's limits apply
        tables = config.model_dump(mode="json", exclude_none=True)
        load_config(tables | {"network": {"hidden_nodes": nodes, "classes": count}})
    require_enough(config, job.setup.banks)
    gather_statistics(job)
    ensemble, lines = job.ensemble(), {}
    with Progress("Scanning", len(job.setup.banks), comm=comm) as progress:
        for done, (name, bank) in enumerate(job.setup.banks.items(), 1):
            found = architecture.scan(
                ensemble.simulations(name, bank.layout),
                training_prior(config, bank),
                training_options(config, name),
                hidden_nodes=hidden_nodes,
                classes=classes,
                bound=job.setup.bound,
                comm=comm,
            )
            lines[name] = list(map(asdict, found))
            progress.update(done)
    stored = {"training": job.training_id, "wavelets": lines}
    comm.on_root(lambda: adopt_files(job.directory))
    comm.on_root(lambda: job.directory.write_json(job.directory.scan, stored))
    return lines


def _record_added_files(job: Job) -> None:
    job.comm.on_root(lambda: job.directory.extend_fingerprint(job.fingerprint))


def _still_valid(job: Job) -> dict[str, Estimator] | None:
    with suppress(InputError):
        stored = job.directory.read_models(Models)
        if training_key(stored.config) == training_key(job.config):
            return stored.estimators
    return None


def _write_results(job: Job, inputs: Inputs) -> dict[str, Any]:
    """A map that fails the checks leaves the figures that say why, and no f_NL."""
    trained, failure = TrainedRun(job.directory.path, nthreads=job.nthreads), None
    try:
        results = trained.measure(inputs.sky, is_channel=True) if inputs.sky else trained.describe()
    except MismatchError as error:
        results, failure = trained.describe() | {"checks": error.checks}, error
    job.directory.write_json(job.directory.results, results)
    if failure:
        raise failure
    return results
