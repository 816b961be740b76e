"""Perplexity, BLEU, chrF and error rates."""
