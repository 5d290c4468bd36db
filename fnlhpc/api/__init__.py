"""The Python API: the stages, and the parts that work on plain arrays."""
