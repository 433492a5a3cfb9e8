# Several machines, with one process for each GPU started by srun or torchrun.
# Without SLURM, run this on each machine. They must agree on out=, and cannot run a multirun.
#   torchrun --nnodes=2 --nproc-per-node=4 --rdzv-backend=c10d --rdzv-endpoint=HOST:29400 --no-python
#       whisker-train trainer=multinode out=/shared/run dataset.path=/shared/data
# Under SLURM the folder is outputs/slurm-JOBID_HASH_train, which a requeued job finds again. After scancel, a run saves
# and prints the command that resumes it. For jobs of several nodes through submitit, add hydra.launcher.nodes and
# hydra.launcher.tasks_per_node. A run may resume on another number of devices, which must divide batch_size.
defaults:
  - auto

accelerator: gpu
strategy: ddp
