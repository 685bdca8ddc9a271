"""The fused engine on a GPU. Its kernels are in csrc/cuda."""
