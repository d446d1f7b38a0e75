# Ray's cluster launcher over SSH. Fill in the four lines marked FILL IN; docs/cluster.md has the commands.
cluster_name: schedfront

provider:
  type: local
  head_ip: 192.0.2.10                   # FILL IN
  worker_ips: [192.0.2.11, 192.0.2.12]  # FILL IN

auth:
  ssh_user: your-user                   # FILL IN
  # The head is given a copy of this key, to reach the workers. Make one for the cluster, with no passphrase.
  ssh_private_key: ~/.ssh/schedfront    # FILL IN

auth_mode: token

# Run `ray up` from the checkout: it is copied to every node and installed there. Nodes need Python 3.11+ and rsync.
file_mounts:
  ~/schedfront: .
rsync_exclude: [.git, .venv, runs, "**/__pycache__"]
setup_commands:
  - python3 -m venv ~/schedfront-env
  - ~/schedfront-env/bin/pip install --quiet "$HOME/schedfront[cluster]"
  - grep -q schedfront-env ~/.bashrc || echo 'export PATH="$HOME/schedfront-env/bin:$PATH"' >> ~/.bashrc

# Ray's default commands begin by stopping every Ray process on the node; these do not. Each node is named by
# the address that SSH reached it at, and usage reports are off.
head_start_ray_commands:
  - >-
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
    ~/schedfront-env/bin/ray start --head --port=6379 --node-ip-address="$(echo $SSH_CONNECTION | cut -d' ' -f3)"
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
    ~/schedfront-env/bin/ray start --address=$RAY_HEAD_IP:6379 --node-ip-address="$(echo $SSH_CONNECTION | cut -d' ' -f3)"
