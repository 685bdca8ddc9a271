"""Randomness is keyed by (seed, purpose, epoch, item), never by thread or rank."""

import hashlib

import numpy as np


def stream_key(seed: int, purpose: str, *position: int) -> int:
    """64 bits that name one use of randomness. Kernels mix an item's number into them."""
    name = "/".join(map(str, (seed, purpose, *position)))
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")


def generator(seed: int, purpose: str, *position: int) -> np.random.Generator:
    return np.random.default_rng(stream_key(seed, purpose, *position))
