"""The entry point for fleetrun. Each rank takes its GPU if Paddle has CUDA, and the CPU if not.

fleetrun --nproc_per_node 2 train_distributed_gpu.py --dataset BlogCatalog
"""

from pgl_dist.cli import fleet_main

if __name__ == "__main__":
    fleet_main()
