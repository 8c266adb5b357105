"""Regularized linear and logistic regression in JAX."""

import importlib

_HOMES = {
    "objective.costs": "linear_cost logistic_cost softmax_cost",
    "objective.predictions": "predict sigmoid",
    "objective.features": "polynomial_features",
    "solvers.solution": "Solution Status",
    "solvers.minimize": "minimize",
    "solvers.gradient_descent": "gradient_descent",
    "solvers.normal_equation": "normal_equation",
    "engine.solve": "solve one_vs_all",
    "api.fitting": "fit sweep",
    "api.job": "ConvergenceWarning",
    "api.validation": "cross_validate",
    "api.model": "Model",
    "api.results": "CrossValidation",
    "api.storage": "load",
    "matlab": "fminunc optimset",
}


def __getattr__(name):
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"jaxreg.{home}"), name)
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"jaxreg.{name}")
    raise AttributeError(name)
