"""Figures, on matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes."""

from jaxreg.plot.boundary import decision_boundary
from jaxreg.plot.curves import coefficient_path, cost_history, cv_curve

__all__ = ["coefficient_path", "cost_history", "cv_curve", "decision_boundary"]
