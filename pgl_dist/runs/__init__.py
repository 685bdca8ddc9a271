"""The run folder: writing it, its checkpoints, and reading a finished one."""
