"""Choose λ for one-vs-all logistic regression on scikit-learn's handwritten digits."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxreg

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)


def timed_search():
    start = time.perf_counter()
    cv = jaxreg.cross_validate(X_train, y_train, family="logistic", progress=False)
    return cv, time.perf_counter() - start


_, first = timed_search()
cv, second = timed_search()

shape = len(cv.best.classes), len(cv.lams), len(cv.fold_scores)
print("fitted         {} classes × {} λ × {} folds".format(*shape))
print(f"chosen λ       {cv.best_lam:.3g}")
print(f"test accuracy  {cv.best.score(X_test, y_test):.3f} on {len(y_test)} images")
print(f"time           {second:.2f} s ({first:.1f} s for the first call, which compiles)")
