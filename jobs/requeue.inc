{# Shared by every template that survives pre-emption. #}
# srun_or_requeue JOB ARGUMENTS...: run a step, and requeue JOB if a signal stops it.
# fnlhpc saves and exits {{ exit_preempted }} on SIGUSR1 or SIGTERM; one that is still starting dies of them.
srun_or_requeue() {
    local job=$1 signalled=0 status
    shift
    srun --cpus-per-task="$threads" "$@" &
    local step=$!
    trap 'signalled=1; kill -USR1 "$step" 2>/dev/null' USR1 TERM
    # A trapped signal cuts `wait` short.
    while kill -0 "$step" 2>/dev/null; do wait "$step"; done
    wait "$step"
    status=$?
    if ((status == {{ exit_preempted }} || (signalled && status > 128))); then
        # scancel sends SIGTERM too, and a cancelled job must stay cancelled.
        if [[ $(squeue --noheader --jobs="$job" --format=%T) == RUNNING ]]; then
            echo "Requeueing job $job." >&2
            scontrol requeue "$job"
        fi
    fi
    return "$status"
}
