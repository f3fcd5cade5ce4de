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

# Nodes may be shared, so nothing here uses a fixed port or folder, or `ray stop`.
head_ip=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}')
address=$head_ip:$((20000 + SLURM_JOB_ID % 10000))
scratch=/tmp/ray-$SLURM_JOB_ID
memory=$(python -c 'from sweeps.run.allotment import memory; print(memory())')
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

# The sweep does not wait for these: each gets work when it joins.
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes=$others --ntasks=$others --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \
    ray start --address="$address" "${options[@]}" >/dev/null &
fi

sweeps run "$@" --address "$address"
