{# Shared by every template that survives pre-emption. #}
# srun_or_requeue JOB ARGUMENTS...: run a step, and requeue JOB if a signal stops it.
# On SIGUSR1 or SIGTERM fnlhpc saves and exits {{ exit_preempted }}. srun reports more than 128 instead if it had to
# kill a slow rank, so whoever sees the signal also leaves a file.
srun_or_requeue() {
    local job=$1 status
    shift
    export FNLHPC_SIGNAL_FILE=$PWD/.fnlhpc-$job.signalled
    srun --cpus-per-task="$threads" "$@" &
    local step=$!
    trap 'touch "$FNLHPC_SIGNAL_FILE"; kill -USR1 "$step" 2>/dev/null' USR1 TERM
    # A trapped signal cuts `wait` short.
    while kill -0 "$step" 2>/dev/null; do wait "$step"; done
    wait "$step"
    status=$?
    if rm "$FNLHPC_SIGNAL_FILE" 2>/dev/null && ((status > 128)); then status={{ exit_preempted }}; fi
    # scancel sends SIGTERM too, and a cancelled job must stay cancelled.
    if ((status == {{ exit_preempted }})) && [[ $(squeue --noheader --jobs="$job" --format=%T) == RUNNING ]]; then
        echo "Requeueing job $job." >&2
        scontrol requeue "$job"
    fi
    return "$status"
}
