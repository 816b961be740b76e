"""The recipe, batches, the loss and the one training loop."""

import os

# oneDNN compiles a kernel for each shape, and its default caches are smaller than one epoch's set of them.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
os.environ.setdefault("LRU_CACHE_CAPACITY", "4096")
# A waiting thread soon gives up its core, so that a busy machine does not slow a run tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
