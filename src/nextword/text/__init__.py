"""Reading files, and cutting text into word, character and subword tokens."""
