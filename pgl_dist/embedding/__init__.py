"""Skip-gram embeddings: the tables, the two engines and the trainer."""
