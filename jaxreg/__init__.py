"""Regularized linear and logistic regression in JAX: every class, λ and fold at once."""

import importlib
from types import ModuleType

from jaxreg.api.fitting import fit, sweep
from jaxreg.api.job import ConvergenceWarning
from jaxreg.api.model import Model
from jaxreg.api.results import CrossValidation
from jaxreg.api.storage import load
from jaxreg.api.validation import cross_validate
from jaxreg.engine.solve import one_vs_all, solve
from jaxreg.matlab import fminunc, optimset
from jaxreg.objective.costs import linear_cost, logistic_cost, softmax_cost
from jaxreg.objective.features import polynomial_features
from jaxreg.objective.predictions import predict, sigmoid
from jaxreg.solvers.gradient_descent import gradient_descent
from jaxreg.solvers.minimize import minimize
from jaxreg.solvers.normal_equation import normal_equation
from jaxreg.solvers.solution import Solution, Status

__version__ = "0.1.6"

__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Model",
    "Solution",
    "Status",
    "cross_validate",
    "fit",
    "fminunc",
    "gradient_descent",
    "linear_cost",
    "load",
    "logistic_cost",
    "minimize",
    "normal_equation",
    "one_vs_all",
    "optimset",
    "polynomial_features",
    "predict",
    "sigmoid",
    "softmax_cost",
    "solve",
    "sweep",
]


def __getattr__(name: str) -> ModuleType:
    # These need optional dependencies, so they load on first use.
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
