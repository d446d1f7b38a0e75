#!/usr/bin/env bash
# Starts Ray on every node of a Slurm allocation, runs one experiment on it, and ends Ray.
#
#   sbatch --nodes=4 --exclusive --time=1:00:00 scripts/run-on-slurm.sh experiment.yaml --out runs/big
#
# Its arguments go to `schedfront run`. `schedfront` and `ray` must be on the PATH of every node, and the working
# directory shared by them. If time runs out, submit the same command again to resume.
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address_of() { getent ahostsv4 "$1" | awk 'NR == 1 { print $1 }'; }
head="$(address_of "${nodes[0]}"):$((20000 + SLURM_JOB_ID % 10000))"

# Ray gets a home of its own, holding this job's token and a file that stops it querying cloud metadata addresses.
home=$(mktemp -d "$PWD/.ray-home-XXXXXX")
mkdir -m 700 "$home/.ray"
install -m 600 /dev/null "$home/.ray/auth_token"
echo '{}' >"$home/ray_bootstrap_config.yaml"
od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$home/.ray/auth_token"
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH="$home/.ray/auth_token"
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
export SCHEDFRONT_CACHE="${SCHEDFRONT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/schedfront}"

started=()
finish() {
    kill "${started[@]}" 2>/dev/null || true
    wait
    rm -rf "$home"
}
trap finish EXIT

start_ray() {
    local node=$1
    shift
    # shellcheck disable=SC2016  # the number of CPUs is read on the node
    srun --nodes=1 --ntasks=1 --overlap --nodelist="$node" env HOME="$home" \
        bash -c 'exec ray start --block --num-cpus="${SLURM_CPUS_ON_NODE:-1}" --min-worker-port=0 --max-worker-port=0 "$@"' \
        ray --node-ip-address="$(address_of "$node")" "$@" >&2 &
    started+=($!)
}

start_ray "${nodes[0]}" --head --port="${head#*:}" --include-dashboard=false
for _ in $(seq 120); do
    (exec 3<>"/dev/tcp/${head%:*}/${head#*:}") 2>/dev/null && break
    sleep 1
done
for node in "${nodes[@]:1}"; do
    start_ray "$node" --address="$head"
done

schedfront run "$@" --address "$head"
