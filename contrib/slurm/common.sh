# shellcheck shell=bash
# shellcheck disable=SC2034
# What prolog, epilog and reconcile share. See docs/grants.md.
set -euo pipefail

# Slurm gives its scripts no search path.
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

grant_flags=()
client_format=%s
job_prefix=slurm-
lowest_uid=1000
margin_seconds=3600
linger_seconds=120
lock_file=/etc/tabard/slurm.lock
lock_seconds=300

# shellcheck source=/dev/null
source /etc/tabard/slurm.conf

# Slurm discards what its scripts print.
log_errors() {
    exec 2> >(logger --tag "tabard-${0##*/}" --priority daemon.err)
}

grant() {
    tabard grant "$@" "${grant_flags[@]}" >/dev/null
}

# Keeps reconcile from removing a grant that a prolog has just added. $1 is a flag of flock(1).
# Whoever can open the file can hold the lock, so it must be SlurmUser's alone.
take_lock() {
    exec {lock}<"$lock_file" || return
    flock --wait "$lock_seconds" "$1" "$lock" && return
    echo "could not lock $lock_file within $lock_seconds s" >&2
    return 1
}

# Prints a field of squeue(1) for one job. Asked for an array's id, squeue shows all its tasks.
job_field() {
    squeue --noheader --all --states=all --jobs="$1" --format="%A $2" | sed -n "s/^$1 *//p"
}

# Sets `seconds` from squeue's [[DAYS-]HOURS:]MINUTES:SECONDS, to a year at most.
parse_time_left() {
    local year=$((365 * 86400)) pattern='^((([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+)$'
    if [[ $1 =~ $pattern ]]; then
        local -a part=("${BASH_REMATCH[@]}")
        seconds=$((((10#0${part[3]} * 24 + 10#0${part[4]}) * 60 + 10#${part[5]}) * 60 + 10#${part[6]}))
    elif [[ $1 == UNLIMITED || $1 == NOT_SET ]]; then
        seconds=$year
    elif [[ $1 == INVALID ]]; then
        # The job is past its limit.
        seconds=0
    else
        echo "squeue gave the time left as '$1'" >&2
        return 1
    fi
    seconds=$((seconds < year ? seconds : year))
}

# Takes a job's id, uid, node list, and the seconds that it has left.
add_grant() {
    local names name clients=()
    names=$(scontrol show hostnames "$3") || return
    for name in $names; do clients+=("--client=${client_format//%s/$name}"); done
    grant add "$job_prefix$1" --uid "$2" --for "$(($4 + margin_seconds))s" "${clients[@]}"
}
