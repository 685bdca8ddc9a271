"""The differentiable operations of layers: their interface, and its two implementations."""
