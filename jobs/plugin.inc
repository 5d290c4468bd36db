{# Shared by every template that starts MPI ranks. #}
{% if not mpi %}
# srun keeps the site's MPI plugin, unless there is none or the MPI library is known not to speak it.
site_plugin=${SLURM_MPI_TYPE:-$(scontrol show config | sed -n 's/^MpiDefault *= *//p')}
SLURM_MPI_TYPE=$("${fnlhpc[0]}" -m fnlhpc.cluster.plugin "$site_plugin") || exit
export SLURM_MPI_TYPE

{% endif %}
