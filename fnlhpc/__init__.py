"""Measure primordial non-Gaussianity, f_NL, in maps of the cosmic microwave background."""
