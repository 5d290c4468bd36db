"""Measure primordial non-Gaussianity, f_NL, in maps of the cosmic microwave background.

`run` does a whole analysis from a configuration, and `forecast` says what to expect of it. `load`
opens a finished run to measure other maps, and `figures` draws it. Answers come as a `Result`.
`MockSkies`, `WaveletStatistics` and `Classifier` are the parts on their own.
"""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that `fnlhpc --help` does not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
