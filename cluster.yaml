# `ray up cluster.yaml`, run from this folder. docs/clusters.md has the steps.
# Before the first run, replace the three CHANGE_ME values.
cluster_name: colavision
max_workers: 24
upscaling_speed: 2.0
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  security_group:
    GroupName: colavision
    # Only SSH, and only from you. Ray's own group would open it to everyone.
    IpPermissions:
      - {IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{CidrIp: CHANGE_ME_YOUR_ADDRESS/32}]}

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs drivers and the dashboard, and no model
    node_config: &node
      InstanceType: m7i.2xlarge
      ImageId: CHANGE_ME_DEEP_LEARNING_BASE_GPU_AMI_UBUNTU_24_04
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}]
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config: {<<: *node, InstanceType: m7a.4xlarge}
  gpu-spot:  # for extraction, which loses only the batches in flight when a node is taken away
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8, GPU: 1}
    node_config: {<<: *node, InstanceType: g6.2xlarge, InstanceMarketOptions: {MarketType: spot}}
  gpu-on-demand:  # for training, whose workers ask for the `training` resource where a cluster has it
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4, training: 4}
    node_config: {<<: *node, InstanceType: g6e.12xlarge}

file_mounts:
  ~/colavision: .
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]

# One EFS disk holds the model cache, the clue cache and the runs.
initialization_commands:
  - sudo apt-get update -q && sudo apt-get install -qy nfs-common python3-venv
  - sudo mkdir -p /mnt/shared
  - mountpoint -q /mnt/shared || sudo mount -t nfs4 -o nfsvers=4.1,hard,noresvport CHANGE_ME_EFS_DNS_NAME:/ /mnt/shared
  - sudo chown ubuntu /mnt/shared

setup_commands:
  # Ubuntu's own Python is too old, so uv fetches the one that .python-version names.
  - test -x ~/uv/bin/uv || (python3 -m venv ~/uv && ~/uv/bin/pip install -q uv)
  - cd ~/colavision && (test -d ~/venv || ~/uv/bin/uv venv --seed ~/venv)
  - cd ~/colavision && ~/venv/bin/pip install -q -c constraints.txt -e ".[s3]"
  - >-
    grep -q COLAVISION_HOME ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH COLAVISION_HOME=/mnt/shared/colavision
    HF_HOME=/mnt/shared/huggingface RAY_USAGE_STATS_ENABLED=0
    COLAVISION_CONFIG=default-gpu' >> ~/.bashrc
head_setup_commands:
  - ~/venv/bin/pip install -q -c ~/colavision/constraints.txt boto3
worker_setup_commands: []

# Ray starts in the project, so that jobs find ray_jobs/ and serve_apps/ without --working-dir.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/colavision && ulimit -n 65536 && ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - cd ~/colavision && ulimit -n 65536 && ray start --address=$RAY_HEAD_IP:6379
