"""Named tables with their optimizer state, in any memory, and their sharding over ranks."""
