"""Files: atomic writes, format versions, and the tensor, .npy and table formats."""
