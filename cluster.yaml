# A Ray cluster on your own Linux machines. Edit the addresses and the login, then, from this folder:
#
#     ray up cluster.yaml
#
# docs/cluster.md goes on from there.
cluster_name: ssr-sweeps

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: YOUR_USER
  # The head logs in to the workers, so this key is copied to it. Use one made for the cluster.
  ssh_private_key: ~/.ssh/ssr-sweeps

# The nodes install the project from this checkout.
file_mounts:
  ~/.ssr-sweeps/source/pyproject.toml: pyproject.toml
  ~/.ssr-sweeps/source/README.md: README.md
  ~/.ssr-sweeps/source/ssrmodels: ssrmodels
  ~/.ssr-sweeps/source/sweeps: sweeps
  ~/.ssr-sweeps/install-node.sh: examples/cluster/install-node.sh
rsync_exclude: ["**/__pycache__"]

# The head chooses the versions of Python and of every package, and the workers install the same.
cluster_synced_files: [~/.ssr-sweeps/versions]
head_setup_commands:
  # Add any other packages that your scripts import, as in `head xgboost`.
  - bash ~/.ssr-sweeps/install-node.sh head
worker_setup_commands:
  - bash ~/.ssr-sweeps/install-node.sh worker

# install-node.sh turns token authentication on and usage reporting off, and `ray up` hands out the token.
# Each node goes by the address at which ssh reached it.
head_start_ray_commands:
  - ray stop
  # Ray's default autoscaler never starts the workers of a `local` provider.
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - >-
    ray start --address=$RAY_HEAD_IP:6379
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --disable-usage-stats
