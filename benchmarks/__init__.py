"""Measurements of speed and accuracy. They are run by hand on a quiet machine, never by tests."""
