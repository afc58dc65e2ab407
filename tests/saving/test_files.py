import copy
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import os
import uuid
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import regjax as rj
from regjax import load, save
from regjax.saving.losses import BUILT_IN

N = 60
random = np.random.default_rng(0)
X = random.normal(size=(N, 4))
Y = X @ [1.0, -0.5, 0, 0] + random.normal(size=N)
VALID = json.loads((Path(__file__).with_name("version_1") / "logistic.json").read_text())


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture
def reloaded(file):
    def reloaded(model, **options):
        save(model, file)
        json.loads(file.read_text(), parse_constant=pytest.fail)
        return load(file, **options)

    return reloaded


def assert_same_bits(first, second):
    assert np.asarray(first).dtype == np.asarray(second).dtype
    assert np.asarray(first).tobytes() == np.asarray(second).tobytes()


def test_a_path_and_a_fit_come_back_whole(reloaded):
    path = rj.path(X, Y, offset=X[:, 3])
    for model in (path, path[40]):
        loaded = reloaded(model)
        assert jax.tree.structure(loaded) == jax.tree.structure(model)
        jax.tree.map(np.testing.assert_array_equal, loaded.estimates, model.estimates)
        assert_same_bits(loaded.predict(X, X[:, 0]), model.predict(X, X[:, 0]))
    assert reloaded(path).best("bic").lam == path.best("bic").lam


def test_degrees_of_freedom_that_wait_to_be_read_are_saved(reloaded):
    fit = rj.fit(X, Y, 0.2, penalty=rj.penalties.ElasticNet(0.5))
    loaded = reloaded(fit)
    kept = (X / X.std(axis=0))[:, np.asarray(fit.coef) != 0]
    values = np.linalg.eigvalsh(np.cov(kept.T, ddof=0))
    assert loaded.df == pytest.approx(np.sum(values / (values + 0.1)))


DAY = pd.Timestamp("2024-03-30 12:00:00.000000001")
LABELS = {
    "text": ["=1", "Zürich\n\u202e"],
    "whole numbers": [-3, 2**62 + 1],
    "floats": [0.1, 1.0],
    "infinity": [-np.inf, np.inf],
    "truth values": [False, True],
    "mixed": [1, "a"],
    "bytes": [b"\xff", b"a"],
    "decimals": [decimal.Decimal("1.10"), decimal.Decimal("2")],
    "fractions": [fractions.Fraction(1, 3), fractions.Fraction(5, 2)],
    "uuids": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "tuples": [("a", 1), ("b", 2.5)],
    "dates": [datetime.date(2024, 1, 1), datetime.date(2024, 2, 29)],
    "times": [datetime.time(1), datetime.time(2, 3, 4, 5)],
    "timestamps": [DAY, DAY + pd.Timedelta(days=1)],
    "zoned timestamps": pd.date_range(DAY, periods=2, tz="Europe/Zurich"),
    "durations": pd.to_timedelta([1, 10**15]),
    "periods": pd.period_range("2024-01", periods=2, freq="Q-JAN"),
    "intervals": pd.IntervalIndex.from_breaks([0, 0.5, np.inf]),
    "zoned intervals": pd.IntervalIndex.from_breaks(pd.date_range(DAY, periods=3, tz="Europe/Zurich"), "left"),
}


def with_levels(levels):
    levels = pd.Index(levels, tupleize_cols=False)
    return pd.DataFrame({"a": X[:, 1], 7: X[:, 2], "c": pd.Categorical.from_codes((X[:, 0] > 0).astype(int), levels)})


@pytest.mark.parametrize("levels", LABELS.values(), ids=LABELS)
def test_levels_keep_their_values_and_types(reloaded, levels):
    fit = rj.fit(frame := with_levels(levels), Y, 0.01)
    loaded = reloaded(fit)
    assert loaded.schema == fit.schema
    assert list(map(type, loaded.schema.columns.levels[2])) == list(map(type, fit.schema.columns.levels[2]))
    assert_same_bits(loaded.predict(frame.iloc[:, ::-1]), fit.predict(frame))


@pytest.mark.parametrize(
    "classes",
    [
        *(LABELS[name] for name in ("text", "whole numbers", "truth values", "bytes", "decimals", "dates")),
        [2.0, 3.5],
        np.array(["2024-01-01", "2025-01-01"], "M8[s]"),
        [datetime.timedelta(1), datetime.timedelta(1, 2, 3)],
    ],
)
def test_classes_keep_their_values_and_types(reloaded, classes):
    fit = rj.fit(X, np.asarray(classes)[(Y > 0).astype(int)], 0.01, loss=rj.losses.Logistic())
    loaded = reloaded(fit)
    assert repr(loaded.classes) == repr(fit.classes)
    assert loaded.predict(X, kind="class").tolist() == fit.predict(X, kind="class").tolist()
    assert_same_bits(loaded.predict(X), fit.predict(X))


def remade(loss, outputs=(), classes=None):
    """A fit of any loss that costs no compilation. Saving does not care where the numbers came from."""
    fit, numbers = rj.fit(X, Y, 0.01), np.random.default_rng(1).normal(size=(5, *outputs))
    numbers[2] = 0
    estimates = fit.estimates._replace(coef=jnp.asarray(numbers[1:]), intercept=jnp.asarray(numbers[0]))
    return rj.Fit(estimates, loss, dataclasses.replace(fit.schema, classes=classes))


@pytest.mark.parametrize(
    ("loss", "outputs", "classes"),
    [
        (rj.losses.Poisson(), (), None),
        (rj.losses.Gamma(), (), None),
        (rj.losses.Tweedie(4 / 3), (), None),
        (rj.losses.Huber(0.1), (), None),
        (rj.losses.Cox("breslow"), (), None),
        (rj.losses.Multinomial(), (3,), (-1, 2, 7)),
        (rj.losses.Multinomial(), (3,), None),
        (rj.losses.Squared(), (3,), ("height", "weight", 3)),
    ],
)
def test_a_built_in_loss_keeps_its_parameters_and_outputs(reloaded, loss, outputs, classes):
    loaded = reloaded(fit := remade(loss, outputs, classes))
    assert (loaded.loss, loaded.output_names) == (loss, fit.output_names)
    assert_same_bits(loaded.predict(X), fit.predict(X))


def test_every_built_in_loss_has_a_name_in_the_format():
    assert {kind.__name__ for kind, _ in BUILT_IN.values()} == set(rj.losses.__all__) - {"Loss", "Custom"}


def test_a_custom_loss_needs_its_functions_back_only_if_it_has_a_link(reloaded):
    def counts(y, eta):
        return jnp.exp(eta) - y * eta

    plain, linked = remade(rj.losses.Custom(counts)), remade(rj.losses.Custom(counts, mean=jnp.exp))
    assert_same_bits(reloaded(plain).predict(X), plain.predict(X))
    assert_same_bits(reloaded(linked, loss=rj.losses.Custom(counts, mean=jnp.exp)).predict(X), linked.predict(X))
    with pytest.raises(ValueError, match="the mean response needs"):
        reloaded(linked).predict(X)
    with pytest.raises(ValueError, match="another mean function"):
        reloaded(linked, loss=plain.loss)


def test_a_label_that_only_code_could_rebuild_is_refused_and_the_old_file_stays(file):
    file.write_text("earlier")
    with pytest.raises(ValueError, match=r"the label <Side.left: 1> cannot be saved"):
        save(rj.fit(with_levels(list(enum.Enum("Side", "left right"))), Y, 0.01), file)
    assert file.read_text() == "earlier"


class Scaled(rj.losses.Squared):
    scale: float

    def mean(self, eta):
        return self.scale * eta


class Plain(rj.losses.Squared):
    pass


def test_a_loss_of_your_own_must_be_passed_back_for_whatever_needs_its_code(reloaded, file):
    fit = remade(Scaled(2.0))
    bare = reloaded(reloaded(fit))
    assert_same_bits(bare.predict(X, kind="link"), fit.predict(X, kind="link"))
    with pytest.raises(ValueError, match=r"the mean response needs .* Scaled.*loss=\.\.\."):
        bare.predict(X)
    assert_same_bits(load(file, loss=Scaled(2.0)).predict(X), fit.predict(X))
    for wrong, message in ((Scaled(2.1), "another mean function"), (Plain(), "fitted with a Scaled")):
        with pytest.raises(ValueError, match=message):
            load(file, loss=wrong)


def test_a_loss_of_your_own_with_no_link_predicts_without_its_code_and_does_not_score(reloaded):
    loaded = reloaded(fit := remade(Plain()))
    assert_same_bits(loaded.predict(X), fit.predict(X))
    assert loaded.bic == fit.bic
    with pytest.raises(ValueError, match="a score needs"):
        loaded.score(X, Y)


def test_a_built_in_loss_cannot_be_swapped(reloaded):
    with pytest.raises(ValueError, match="fitted with Squared"):
        reloaded(rj.fit(X, Y, 0.01), loss=rj.losses.Poisson())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(file, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    file.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(rj.fit(X, Y, 0.01), file)
    assert [path.read_text() for path in file.parent.iterdir()] == ["earlier"]


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_a_private_file_stays_private(file):
    file.touch(0o600)
    save(rj.fit(X, Y, 0.01), file)
    assert file.stat().st_mode & 0o777 == 0o600


def test_what_is_not_one_model_or_not_a_file_is_refused(file):
    fit = rj.fit(X, Y, 0.01)
    batch = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), fit)
    for model, place, message in [
        (batch, file, "one result"),
        (X, file, "must be a Fit or a Path"),
        (file, fit, r"rj.save\(model, file\)"),
        (fit, file.parent, "is a folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            save(model, place)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(VALID | {"version": 2, "fits": "anything"}), "version 2 of the format.*Upgrade regjax"),
        (json.dumps(VALID)[:-40], "cut short or damaged"),
        ("", "cut short or damaged"),
        ("a,b\n1,2\n", "not a regjax model"),
        ("[1, 2]", "not a regjax model"),
        (b"\x80\x04\x95\xff", "not a regjax model"),
        (json.dumps(VALID | {"loss": {"name": "mine.Loss"}}), "'mine.Loss' is not one that this release knows"),
        (json.dumps(VALID | {"columns": 10**15, "variables": None}), "GB of memory"),
        (json.dumps(VALID | {"columns": 5}), "make 5 columns"),
        (json.dumps(VALID | {"classes": ["a", {"type": "Side", "value": 1}]}), "is not a label"),
        (json.dumps(VALID).replace("[0, 1, 3, 5]", "[0, 1, 3, -1]"), "'kept' must list"),
        (json.dumps(VALID).replace("0.5, -1.5", "0.5"), r"'coef' must be numbers in the shape \(4,\)"),
    ],
)
def test_a_file_that_is_newer_damaged_or_foreign_is_refused_with_the_cause(file, content, message):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=message):
        load(file)


def places(value, above=()):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*above, key)
        yield from places(part, (*above, key))


def test_any_value_of_the_wrong_type_is_refused_by_name_or_changes_no_number(file):
    for *above, key in places(VALID):
        for wrong in (None, [[]], {"a": 1}):
            part = document = copy.deepcopy(VALID)
            for step in above:
                part = part[step]
            part[key] = wrong
            file.write_text(json.dumps(document))
            try:
                fit = load(file)
            except ValueError as error:
                assert str(error).startswith(str(file))
            else:
                assert [fit.intercept, *fit.coef] == [-0.75, -0.125, 0.5, 0, -1.5, 0, 0.25]
