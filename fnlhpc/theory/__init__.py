"""Spectra, bispectra and Fisher bounds, and the filters and factors designed from them."""
