"""Writers for the forms that other tools read. Each holds a few megabytes of vectors at a time."""
