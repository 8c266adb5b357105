"""scikit-learn's ridge and logistic estimators, fitted by jaxreg. Only the import changes.

>>> from jaxreg.sklearn import Ridge
>>> Ridge(alpha=2.0).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).coef_.round(6)
array([1.])
"""

import importlib.util

if importlib.util.find_spec("sklearn") is None:
    raise ImportError("jaxreg.sklearn needs scikit-learn: pip install scikit-learn")

from jaxreg.sklearn.base import ConvergenceWarning
from jaxreg.sklearn.logistic import LogisticRegression
from jaxreg.sklearn.logistic_cv import LogisticRegressionCV
from jaxreg.sklearn.ridge import Ridge, RidgeCV

__all__ = ["ConvergenceWarning", "LogisticRegression", "LogisticRegressionCV", "Ridge", "RidgeCV"]
