"""The manifest, the model folder, and the one way to write a file."""
