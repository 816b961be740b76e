"""From text to batches: the corpus, its vocabulary, the held-out split and token ids on disk."""
