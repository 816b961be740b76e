"""From a net in PyTorch to ONNX graphs."""
