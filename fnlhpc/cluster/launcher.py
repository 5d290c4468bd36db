"""What the environment says of the launcher that started this process."""

import os
from dataclasses import dataclass

# mpiexec inside an allocation starts its helpers through srun, so its own variables come first.
# SLURM_NTASKS is no evidence: it is set in the batch script too, where no ranks were started.
_SIZE_AND_RANK = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


@dataclass(frozen=True)
class Launcher:
    """The variable that gave a launcher away, its process count (if it says) and our place."""

    variable: str
    size: int | None
    rank: int


def find_launcher() -> Launcher | None:
    """Return the launcher that started this process as one of several, if any did."""
    for size_variable, rank_variable in _SIZE_AND_RANK.items():
        if size := int(os.environ.get(size_variable) or 0):
            rank = int(os.environ.get(rank_variable) or 0)
            return Launcher(size_variable, size, rank) if size > 1 else None
    if rank_text := os.environ.get("PMIX_RANK"):
        return Launcher("PMIX_RANK", None, int(rank_text))
    return None
