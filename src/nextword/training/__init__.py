"""The recipe, batches, the loss and the one training loop."""

import os

# oneDNN compiles a kernel for each shape. Its default caches are smaller than one epoch's set of shapes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")
os.environ.setdefault("LRU_CACHE_CAPACITY", "8192")
