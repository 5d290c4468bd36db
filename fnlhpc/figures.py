"""Each figure of the report, as a function of a trained run that returns a Matplotlib figure.

A notebook shows one as it is, and `savefig` writes it. Pyplot does not hold on to any.
"""

from fnlhpc.report.figures import *  # noqa: F403
from fnlhpc.report.figures import __all__ as __all__
