"""The recipe `recommend`: a filter on each history, tuned on held-out edges."""
