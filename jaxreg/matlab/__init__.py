"""MATLAB's and Octave's `fminunc`, for code that is ported from them."""

from jaxreg.matlab.driver import fminunc
from jaxreg.matlab.options import optimset

__all__ = ["fminunc", "optimset"]
