"""Words and spaces, and cutting text into word, character and subword tokens."""
