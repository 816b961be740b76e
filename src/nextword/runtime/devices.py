"""Which device PyTorch is to use."""

import torch

from nextword.errors import NextwordError


def find_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one. Apple's GPU must be asked for, as its LSTM has given wrong results."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.get_device_module(name).is_available():
        raise NextwordError(f"--device {name} was given, but PyTorch finds no such device.")
    return torch.device(name)
