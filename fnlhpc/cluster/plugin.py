"""Choose srun's MPI plugin. Job scripts run this module once their modules are loaded."""

import sys

from fnlhpc.cluster.launcher import has_mpich_wheel, usual_plugin
from fnlhpc.cluster.mpi import mpi_library


def choose_plugin(site_default: str, library: str | None) -> str:
    """Return srun's --mpi, given SLURM's MpiDefault and the library as `doctor` names it."""
    # The mpich wheel is built without PMIx, whatever the site's own libraries speak.
    is_wheel = has_mpich_wheel() and (library or "").startswith("MPICH")
    return (
        usual_plugin(library)
        if is_wheel or site_default in ("", "none", "(null)")
        else site_default
    )


if __name__ == "__main__":
    print(choose_plugin(sys.argv[1], mpi_library()))
