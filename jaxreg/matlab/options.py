"""`optimset`: the options of `fminunc`, checked and under one spelling."""

import math
from collections.abc import Callable, Mapping
from typing import Any

DEFAULTS: dict[str, Any] = {
    "GradObj": "off",
    "MaxIter": 400,
    "MaxFunEvals": math.inf,
    "TolFun": 1e-6,
    "TolX": 0.0,
    "Display": "off",
    "OutputFcn": (),
}

_NAMES = {name.lower(): name for name in DEFAULTS} | {
    "specifyobjectivegradient": "GradObj",
    "maxiterations": "MaxIter",
    "maxfunctionevaluations": "MaxFunEvals",
    "optimalitytolerance": "TolFun",
    "steptolerance": "TolX",
}


def optimset(*pairs: Any, **named: Any) -> dict[str, Any]:
    """Options for `fminunc`, from name-value pairs or keywords, after any earlier options.

    The names, in any case, are GradObj, MaxIter, MaxFunEvals, TolFun, TolX, Display and OutputFcn.
    A number may be given as text, and None or [] restores a default.

    >>> optimset("GradObj", "on", "MaxIter", "100")
    {'GradObj': 'on', 'MaxIter': 100}
    """
    items: list[tuple[Any, Any]] = []
    while pairs and isinstance(pairs[0], Mapping):
        items, pairs = [*items, *pairs[0].items()], pairs[1:]
    if len(pairs) % 2:
        raise ValueError(f"options come as name, value, name, value, …; got {pairs!r}")
    options: dict[str, Any] = {}
    for given, value in [*items, *zip(pairs[::2], pairs[1::2], strict=True), *named.items()]:
        name = _NAMES.get(str(given).lower())
        if name is None:
            raise ValueError(f"unknown option {given!r}; the options are {', '.join(DEFAULTS)}")
        if value is None or (isinstance(value, list) and not value):
            options.pop(name, None)
        else:
            options[name] = _PARSERS[name](name, value)
    return options


def _switch(name: str, value: Any) -> str:
    spelled = {"true": "on", "false": "off"}.get(str(value).lower(), value)
    return _one_of(name, spelled, ("on", "off"))


def _display(name: str, value: Any) -> str:
    level = str(value).lower().removesuffix("-detailed")
    return _one_of(name, level, ("off", "none", "notify", "final", "iter"))


def _one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if str(value).lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return str(value).lower()


def _number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not number >= 0:
        raise ValueError(f"{name} must be a number of at least 0; got {value!r}")
    return number


def _count(name: str, value: Any) -> float:
    number = _number(name, value)
    if number != math.inf and not number.is_integer():
        raise ValueError(f"{name} must be a whole number or inf; got {value!r}")
    return number if number == math.inf else int(number)


def _functions(name: str, value: Any) -> tuple[Callable[..., Any], ...]:
    functions = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(map(callable, functions)):
        raise ValueError(f"{name} must be a function of (x, values, state), or a list of them")
    return functions


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "GradObj": _switch,
    "MaxIter": _count,
    "MaxFunEvals": _count,
    "TolFun": _number,
    "TolX": _number,
    "Display": _display,
    "OutputFcn": _functions,
}
