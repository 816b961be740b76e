"""Several models side by side: training, measuring, ranking and the report."""
