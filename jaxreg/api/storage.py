"""Reading back what `Model.save` and `CrossValidation.save` wrote."""

import os
from typing import Any

from jaxreg.api.archive import read_archive
from jaxreg.api.frames import Schema
from jaxreg.api.model import Model
from jaxreg.api.results import MODELS, CrossValidation, restore
from jaxreg.api.setup import Setup


def load(path: str | os.PathLike[str]) -> Model | CrossValidation:
    """The model, path or cross-validation result saved at `path`. No code in the file is run."""
    kind, record = read_archive(path)
    if kind == "model":
        return _model(record)
    return restore(record | {name: _model(record[name]) for name in MODELS})


def _model(record: dict[str, Any]) -> Model:
    setup = {"targets": None} | record.pop("setup")  # format 1 has no names of targets
    schema = setup.pop("schema")
    return Model(**record, setup=Setup(**setup, schema=schema and Schema(**schema)))
