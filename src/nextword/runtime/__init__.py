"""Runs a saved net through the three operations. Importing it does not import PyTorch."""
