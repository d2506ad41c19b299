"""A small neural network that predicts which earlier message each one answers. It knows no language."""
