"""Saved files give back exactly what was saved, or say what is wrong with them."""

import dataclasses
import datetime
import json
import pathlib
import pickle

import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.api.models import KINDS, LABELS, X, known_model


def assert_same(a, b):
    assert type(a) is type(b)
    if dataclasses.is_dataclass(a):
        for field in dataclasses.fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
        assert not b.flags.writeable
    else:
        assert a == b


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize("path", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_round_trip(kind, path, file):
    model = known_model(kind, path, X.astype(np.float32), offset=X[:, 0])
    model.save(str(file))
    assert list(file.parent.iterdir()) == [file]
    assert_same(model, jaxreg.load(file))
    assert_same(model, pickle.loads(pickle.dumps(model)))


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(["é", "1", "nan\0"] * 10),
        np.arange(30, dtype=np.uint64) % 3 + 2**63,
        (np.arange(30) % 3).astype("datetime64[D]"),
        LABELS.astype(bytes),
    ],
)
def test_labels_names_and_levels(y, file):
    frame = pd.DataFrame({"größe": X[:, 0], "array": ["", "strings", "a=b"] * 10})
    model = known_model("ova", X=frame, y=y, class_weight="balanced")
    model.save(file)
    assert_same(model, jaxreg.load(file))


def test_names_of_targets(file):
    model = jaxreg.fit(X, pd.DataFrame({"größe": X[:, 0], 7: X[:, 1]}), 1.0, family="linear")
    model.save(file)
    assert jaxreg.load(file).setup.targets == ("größe", "7")
    assert_same(model, jaxreg.load(file))


def test_cross_validation(file):
    y = X @ [[1, 0.1], [2, 0]] + KINDS["targets"][1][:, :2]
    cv = jaxreg.cross_validate(
        X, y, family="linear", cv="loo", per_target=True, sample_weight=1 + np.arange(30) % 2
    )
    cv.save(file)
    loaded = jaxreg.load(file)
    names = "lams metric fold_scores scores stderr best_lam lam_1se best best_1se path"
    for name in names.split():
        assert_same(getattr(cv, name), getattr(loaded, name))


def test_format_1_stays_readable():
    cv = jaxreg.load(pathlib.Path(__file__).with_name("format1.npz"))
    assert (cv.best_lam, cv.lam_1se, cv.path.lam.tolist()) == (1, 10, [10, 1])
    assert cv.best.feature_names == ("age", "town=", "town=Köln")
    assert cv.best.theta.tolist() == [-4, 0.125, -1, 1]
    later = pd.DataFrame({"town": ["Köln", None], "age": [30, 30]})
    assert cv.best.predict(later).tolist() == ["yes", "no"]


def test_numpy_alone_reads_it(file):
    model = known_model("ova")
    model.save(file)
    with np.load(file, allow_pickle=False) as saved:
        arrays = dict(saved)
    assert json.loads(arrays["jaxreg"].item())["format"] == 2
    np.testing.assert_array_equal(arrays["theta"], model.theta)


def test_a_failed_save_keeps_the_old_file(file, monkeypatch):
    known_model("linear").save(file)
    before = file.read_bytes()
    with pytest.raises(TypeError, match="labels of type date"):
        known_model("binary", y=[datetime.date.min, datetime.date.max] * 15).save(file)

    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("no space")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        known_model("ova").save(file)
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


def test_bad_files(file):
    model = known_model("linear")
    model.save(file)
    whole = file.read_bytes()
    for content, message in [
        (whole[:-30], "truncated or damaged"),
        (whole[:10], "truncated or damaged"),
        (whole.replace(model.theta.tobytes(), bytes(24)), "truncated or damaged"),
        (b"", "not a file saved by jaxreg"),
        (pickle.dumps(model), "not a file saved by jaxreg"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            jaxreg.load(file)
    for arrays, message in [({"a": X}, "not a file"), ({"jaxreg": b'{"format": 3}'}, "upgrade")]:
        np.savez(file.with_suffix(".npz"), **arrays)
        with pytest.raises(ValueError, match=message):
            jaxreg.load(file.with_suffix(".npz"))
