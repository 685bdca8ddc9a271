"""One module a command: NAME.py defines the function `command`."""
