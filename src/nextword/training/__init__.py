"""From data to a saved model: the recipe, the one training loop, and what comes before and after it."""
