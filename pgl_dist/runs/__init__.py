"""The run folder, its checkpoints, and the public `Run` that answers from a finished one."""
