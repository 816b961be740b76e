"""Scoring files record by record, in constant memory: as figures, as tables, or to filter them."""
