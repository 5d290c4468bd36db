"""An optional stage: compare network architectures, and store the table for the report."""

from collections.abc import Sequence
from itertools import product

from fnlhpc.cluster.scheduler import gather
from fnlhpc.config.load import load_config
from fnlhpc.estimators import architecture
from fnlhpc.estimators.requirements import require_enough
from fnlhpc.progress import Progress
from fnlhpc.result import Result
from fnlhpc.store.run import Run


def scan(run: Run, hidden_nodes: Sequence[int], classes: Sequence[int]) -> Result:
    """Train each architecture on each bank, and return a list of lines for each bank."""
    config, comm, directory, lines = run.config, run.comm, run.directory, {}
    tables = config.model_dump(mode="json", exclude_none=True)
    for nodes, count in product(hidden_nodes, classes):  # the configuration's limits apply
        load_config(tables | {"network": {"hidden_nodes": nodes, "classes": count}})
    run.share("setup", "training_id")
    banks = run.setup.main_banks
    require_enough(
        banks.values(), dict(config.simulations), theory_weights=config.analysis.theory_weights
    )
    gather(directory, config.simulations.counts, comm=comm)
    run.share("simulations")
    with Progress("Scanning", len(banks), comm=comm) as progress:
        for done, bank in enumerate(banks, start=1):
            lines[bank] = list(architecture.scan(run.untrained(bank), hidden_nodes, classes, comm))
            progress.update(done)
    stored = {"training": run.training_id, "wavelets": lines}
    comm.on_root(lambda: directory.write_json(directory.scan, stored))
    return Result(lines)
