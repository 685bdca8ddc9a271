"""Cuts a graph into parts, stores them, and gives each rank its own. No Paddle here."""
