"""From a run's arrays and plain data to its figures, tables and page."""
