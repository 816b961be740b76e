"""Sampling, beam search, word prediction and mixtures, written once on the three operations."""
