"""Print srun's plugin for the MPI library. Job scripts run this once their modules are loaded."""

from fnlhpc.cluster.launcher import srun_plugin
from fnlhpc.parallel import mpi_library

if __name__ == "__main__":
    print(srun_plugin(mpi_library()))
