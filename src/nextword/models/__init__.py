"""Models with strings in and out, their results, and loading them."""
