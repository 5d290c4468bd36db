"""The second stage: simulate skies, and keep their statistics."""

from fnlhpc.cluster.scheduler import Compute, compute_missing
from fnlhpc.sky.realisation import GAUSSIAN
from fnlhpc.store.run import Run
from fnlhpc.wavelets import linear_term


def simulate(run: Run, task: tuple[int, int] | None = None) -> None:
    """Make the simulations that the directory lacks, or one array task's share of them."""

    def make_compute() -> Compute:
        run.share("setup")
        simulator, analyser = run.simulator, run.analyser
        return lambda kind, index: analyser(
            simulator.realise(kind, index),
            with_products=kind == GAUSSIAN and index < linear_term.SKIES,
        )

    if task is None:  # an array's tasks do this as they set up, under the lock
        run.comm.on_root(lambda: run.directory.extend_fingerprint(run.fingerprint))
    counts, nthreads = run.config.simulations.counts, run.nthreads
    compute_missing(
        run.directory, counts, make_compute, comm=run.comm, nthreads=nthreads, task=task
    )
