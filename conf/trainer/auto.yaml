# Whatever the machine has. These arguments of lightning.Trainer may be set too, as in trainer.max_time=00:01:00:00:
# max_time, check_val_every_n_epoch, accumulate_grad_batches, sync_batchnorm, deterministic, benchmark, fast_dev_run,
# limit_train_batches, limit_val_batches, limit_test_batches, detect_anomaly, profiler, enable_progress_bar,
# enable_model_summary and callbacks. A limit on validation or test batches limits the final scores too.
# Callbacks get only the training hooks, with the scores in callback_metrics, and their state is not kept for resuming.
# trainer.cpu_minutes=10 ends training once all its processes have used that much CPU time, start-up included.
# On a CPU, a whisker network of under a million weights takes one thread, unless OMP_NUM_THREADS is set.
# With an NVIDIA GPU, trainer.capture=true replays a whisker network from CUDA graphs: see docs/howto/gpus.md.
accelerator: auto  # a GPU that is there but cannot be used stops the run
devices: auto  # on each node
num_nodes: auto  # as many as srun or torchrun started
strategy: auto  # DDP if there is more than one process
precision: auto  # bf16-mixed where the hardware has it; else 16-mixed on a GPU and 32-true on a CPU
max_epochs: 10
max_steps: -1
gradient_clip_val: 1.0
gradient_clip_algorithm: norm
log_every_n_steps: 50
