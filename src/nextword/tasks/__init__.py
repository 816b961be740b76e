"""What users do with models: compare them, mix them, filter text, and work through many files."""
