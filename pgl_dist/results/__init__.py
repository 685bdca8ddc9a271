"""The public `Run`: search, predict, export and report on a finished run."""
