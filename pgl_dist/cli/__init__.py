"""The command line: parse, call the library, print."""

from pgl_dist.cli.app import fleet_main, main

__all__ = ["fleet_main", "main"]
