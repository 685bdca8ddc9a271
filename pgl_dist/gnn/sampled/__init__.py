"""The minibatch trainers."""
