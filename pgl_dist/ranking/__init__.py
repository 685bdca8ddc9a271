"""Ranks all targets for each source, in bounded memory."""
