# A Ray cluster on AWS: one small head on demand, and spot workers that come and go with the work.
# It needs boto3 and AWS credentials. Set ImageId to what the first command prints. From the top of the checkout:
#
#     aws ssm get-parameter --region us-east-1 --query Parameter.Value --output text \
#       --name /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
#     ray up examples/cluster/aws.yaml
#
# The head is billed until `ray down`, which also deletes its disk. Fetch your results first.
cluster_name: ssr-sweeps
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  # Spot instances cannot be stopped, and a stopped head would go on costing.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # Two of its four CPUs take trials, so the sweep goes on even if no spot worker can be had.
    resources: {CPU: 2}
    node_config:
      InstanceType: m7i.xlarge
      # The head starts the workers, and Ray does not let it look an image up by name.
      ImageId: &ubuntu ami-YOUR_IMAGE
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 100}}
  spot:
    min_workers: 0
    max_workers: 8
    # A new account's quota of 5 spot vCPUs allows one of these. Raise it before you choose larger ones.
    resources: {CPU: 4}
    node_config:
      InstanceType: c7a.xlarge
      ImageId: *ubuntu
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 30}}

file_mounts:
  ~/.ssr-sweeps/source/pyproject.toml: pyproject.toml
  ~/.ssr-sweeps/source/README.md: README.md
  ~/.ssr-sweeps/source/ssrmodels: ssrmodels
  ~/.ssr-sweeps/source/sweeps: sweeps
  ~/.ssr-sweeps/install-node.sh: examples/cluster/install-node.sh
rsync_exclude: ["**/__pycache__"]
cluster_synced_files: [~/.ssr-sweeps/versions]

setup_commands:
  - cloud-init status --wait || true
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=300 install -y python3-venv
head_setup_commands:
  # The head starts the workers, through boto3.
  - bash ~/.ssr-sweeps/install-node.sh head boto3
worker_setup_commands:
  - bash ~/.ssr-sweeps/install-node.sh worker

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
