"""The hardware: host and CUDA memory, their limits, and the way into Paddle."""
