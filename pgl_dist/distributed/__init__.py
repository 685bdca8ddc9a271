"""Ranks: the only caller of paddle.distributed."""
