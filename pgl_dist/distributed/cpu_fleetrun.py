"""fleetrun for CPU ranks. `launch` runs this module with an empty CUDA_VISIBLE_DEVICES.

fleetrun gives each rank one of the GPUs that it sees, and fails if they are too few. It reads an
empty CUDA_VISIBLE_DEVICES as one GPU. Paddle counts its GPUs once, when it is imported, so the
variable is removed between the import and the launch.
"""

import os

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.process import own_process

if __name__ == "__main__":
    own_process()
    paddle = import_paddle()
    del os.environ["CUDA_VISIBLE_DEVICES"]
    paddle.distributed.launch()
