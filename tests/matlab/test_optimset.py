import math

import pytest

from jaxreg import optimset


def test_pairs_keywords_and_spellings_agree():
    expected = {"GradObj": "on", "MaxIter": 100}
    assert optimset("GradObj", "on", "MaxIter", "100") == expected
    assert optimset(gradobj=True, MAXITER=1e2) == expected
    assert optimset("SpecifyObjectiveGradient", True, MaxIterations=100) == expected


def test_later_options_win_and_leave_the_old_ones_alone():
    old = optimset(MaxIter=5, TolX=1e-3)
    assert optimset(old, "MaxIter", "Inf", TolX=[]) == {"MaxIter": math.inf}
    assert old == {"MaxIter": 5, "TolX": 1e-3}


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (("MaxIters", 3), "unknown option 'MaxIters'"),
        (("MaxIter",), "name, value"),
        (("MaxIter", 2.5), "whole number"),
        (("MaxIter", "many"), "MaxIter must be a number"),
        (("TolFun", -1), "at least 0"),
        (("GradObj", "yes"), "GradObj must be one of"),
        (("Display", "loud"), "Display must be one of"),
        (("OutputFcn", "plot"), "must be a function"),
    ],
)
def test_bad_options_are_named(pairs, message):
    with pytest.raises(ValueError, match=message):
        optimset(*pairs)
