"""Spherical harmonic transforms that stream blocks of rings, for many filters at once."""
