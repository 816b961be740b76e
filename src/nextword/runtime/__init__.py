"""Exports a net to ONNX graphs, and runs those through the three operations."""
