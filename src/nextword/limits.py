"""Limits on input, set well above real use. docs/limits.md lists them."""

LINE_BYTES = 1_000_000
STREAM_LINE_BYTES = 200_000_000
TRAINING_PAIR_TOKENS = 512
SOURCE_TOKENS = 2_048
OUTPUT_TOKENS = 100_000
ORDER = 32
BEAM = 1_000
SAMPLES = 100_000
VOCABULARY = 50_000_000
NEURAL_VOCABULARY = 1_000_000
WIDTH = 8_192
LAYERS = 48
THREADS = 1_024


def line_bytes(stream: bool) -> int:
    return STREAM_LINE_BYTES if stream else LINE_BYTES
