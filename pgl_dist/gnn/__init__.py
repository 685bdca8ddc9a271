"""Graph neural networks: layers, models and their trainers."""
