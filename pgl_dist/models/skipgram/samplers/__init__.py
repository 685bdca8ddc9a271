"""The walks of each skip-gram model, as tiles."""
