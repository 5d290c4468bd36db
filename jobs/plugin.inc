{# Shared by every template that starts MPI ranks. #}
{% if not mpi %}
# srun uses the site's MPI plugin. Where the site names none, take the one that the library needs.
if [[ -z $SLURM_MPI_TYPE ]] && scontrol show config | grep -Eq '^MpiDefault *= *(none|\(null\))'; then
    SLURM_MPI_TYPE=$("${fnlhpc[0]}" -m fnlhpc.cluster.plugin)
    export SLURM_MPI_TYPE
fi

{% endif %}
