#!/usr/bin/env bash
#SBATCH --job-name=sweep
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=04:00:00
#
# Usage: sbatch slurm.sbatch SCRIPT.py [options of `sweeps run`]
# Submit it with the project's environment active. Submit it again to resume after the time limit.
set -euo pipefail

# The token lives in this job's environment alone.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Ray queries cloud metadata addresses unless this file exists.
touch ~/ray_bootstrap_config.yaml

others=$((SLURM_JOB_NUM_NODES - 1))
on_others=(srun --nodes=$others --ntasks=$others --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME")

# Debian and Ubuntu resolve a machine's own name to loopback, so the other nodes are asked for it first.
name=$(scontrol show node "$SLURMD_NODENAME" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
head_ip=$({
  ((others == 0)) || "${on_others[@]}" getent ahostsv4 "$name" 2>/dev/null || true
  hostname -I
} | awk '!found && $1 !~ /^127\./ {found = $1} END {print found}')

# Nodes may be shared, so nothing here uses a fixed port or folder, or `ray stop`.
address=$head_ip:$((20000 + SLURM_JOB_ID % 10000))
scratch=/tmp/ray-$SLURM_JOB_ID
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}
((megabytes > 0)) || megabytes=$(awk '/^MemAvailable/ {print int($2 / 1024)}' /proc/meminfo)
memory=$((megabytes * 2 ** 20))
options=(
  --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus=0
  --memory=$((memory * 4 / 5)) --object-store-memory=$((memory / 5))
  --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0
)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$scratch"' EXIT

ray start --head --node-ip-address="$head_ip" --port="${address#*:}" --temp-dir="$scratch" \
  --include-dashboard=false --ray-client-server-port=$((10000 + SLURM_JOB_ID % 10000)) "${options[@]}" >/dev/null &
until [ -S "$scratch/session_latest/sockets/raylet" ]; do
  kill -0 $! # Ends the job if the head has failed.
  sleep 1
done

if ((others > 0)); then
  if ! "${on_others[@]}" timeout 30 bash -c ": >/dev/tcp/${address/://}"; then
    echo "The other nodes cannot reach $address. Set head_ip to an address that they can." >&2
    exit 1
  fi
  # The sweep does not wait for these: each gets work when it joins. Their errors go to the job's output.
  "${on_others[@]}" ray start --address="$address" "${options[@]}" >/dev/null &
fi

sweeps run "$@" --address "$address"
