"""Perplexity, BLEU, chrF, error rates and reports."""
