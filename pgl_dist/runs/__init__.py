"""The run folder: metrics, checkpoints and exports."""
