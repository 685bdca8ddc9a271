"""The limits of the cards that we compile for, from the CUDA programming guide's table."""

from pgl_dist.devices.device import Card

REGISTERS_PER_MULTIPROCESSOR = 64 * 1024
CARDS = {
    75: Card("T4", 75, 40, 64 * 1024, 64 * 1024),
    80: Card("A100", 80, 108, 163 * 1024, 164 * 1024),
    90: Card("H100", 90, 132, 227 * 1024, 228 * 1024),
    100: Card("B200", 100, 148, 227 * 1024, 228 * 1024),
}
