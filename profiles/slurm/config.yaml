# uvmovie run ... --profile slurm. Copy this folder to add your own account or partition:
#   default-resources: {slurm_account: NAME, slurm_partition: NAME}
executor: slurm
jobs: 16
latency-wait: 60
# Clusters with no accounting database also need:
#   slurm-status-command: squeue
