"""Scores for node vectors."""
