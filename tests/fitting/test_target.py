import enum

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import regjax as rj
from regjax.fitting.target import read_target
from regjax.losses import Cox, Gamma, Logistic, Multinomial, Squared, Tweedie

Colour = enum.Enum("Colour", "BLUE GREEN RED")
TIME, EVENT = np.array([3.0, 1.0, 2.0, 2.0]), np.array([True, False, True, True])
KINDS = [
    ["a", "b", "c"],
    [-1, 3, 10],
    [-2.5, 2.5, 7.0],
    list(Colour),
    np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]").tolist(),
]


@pytest.mark.parametrize("labels", KINDS)
@pytest.mark.parametrize("column", [list, np.array, pd.Series, pd.Categorical])
def test_labels_of_any_kind_are_taken_in_sorted_order(labels, column):
    y, classes = read_target(column([labels[k] for k in (2, 0, 1, 0)]), 4, Multinomial())
    assert classes == tuple(labels) and np.array_equal(y, np.eye(3)[[2, 0, 1, 0]])
    y, classes = read_target(column([labels[k] for k in (1, 0, 1, 0)]), 4, Logistic())
    assert classes == tuple(labels[:2]) and np.array_equal(y, [1, 0, 1, 0])


def test_booleans_stay_booleans():
    assert [type(label) for label in read_target(pl.Series(EVENT), 4, Logistic())[1]] == [bool, bool]


def test_new_rows_are_read_with_the_training_rows_labels():
    assert np.array_equal(read_target(["c", "c"], 2, Multinomial(), ("a", "b", "c"))[0], [[0, 0, 1]] * 2)
    y = pl.DataFrame({"v": [3.0, 4.0], "u": [1.0, 2.0]})
    assert np.array_equal(read_target(y, 2, Squared(), ("u", "v"))[0], [[1, 3], [2, 4]])


def test_traced_labels_are_matched_to_the_classes_and_a_stranger_is_out_of_range():
    y = np.array([7, 2, 5, 0])
    table = jax.jit(lambda y: read_target(y, 4, Multinomial([7, 5, 2]))[0])(y)
    assert np.array_equal(table, [[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 0]])
    assert np.array_equal(Multinomial().accepts(table).all(axis=1), [True, True, True, False])
    np.testing.assert_array_equal(
        jax.jit(lambda y: read_target(y, 4, Logistic(), (2, 7))[0])(y), [1, 0, np.nan, np.nan]
    )
    with pytest.raises(ValueError, match=r"Multinomial\(classes="):
        jax.jit(lambda y: read_target(y, 4, Multinomial())[0])(y)


@pytest.mark.parametrize(
    "y",
    [
        np.column_stack([TIME, EVENT]),
        (TIME, EVENT),
        pd.DataFrame({"days": TIME, "died": EVENT}),
        pd.DataFrame({"event": EVENT.astype(int), "time": TIME}),
        pl.DataFrame({"days": TIME, "died": EVENT}),
        np.rec.fromarrays([EVENT, TIME]),
    ],
)
def test_times_and_events_come_in_any_container(y):
    assert np.array_equal(read_target(y, 4, Cox())[0], np.column_stack([TIME, EVENT]))


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (Gamma(), [1, 2, 0, 1], "y must be positive for the gamma loss, but has 0 at index 2"),
        (Gamma(), np.ones((4, 2)), "y must be one value per row, but has shape"),
        (Tweedie(2), [1, 2, 0, 1], "nor zero at power 2"),
        (Tweedie(), [0, 0, 0, 0], "y is zero in every row"),
        (Logistic(), list("abca"), "Multinomial"),
        (Multinomial(), list("aaaa"), "y must have at least two classes"),
        (Multinomial(), ["a", "b", np.nan, "a"], "missing ones"),
        (Multinomial(), [0, 1, np.nan, 1], "missing ones"),
        (Multinomial(), np.ones((4, 3)), "proportions that sum to 1"),
        (Multinomial(3), list("abab"), "y must have 3 classes"),
        (Multinomial(3), [0, 2, 0, 2], "no rows of class 2 of 3"),
        (Multinomial(["a", "b"]), list("abca"), "y has the label 'c'"),
        (Cox(), TIME, "the two columns time and event"),
        (Cox(), (EVENT, TIME), "event of 0 or 1.* at row 0, column 1"),
        (Cox(), (TIME, 0 * TIME), "y has no events"),
    ],
)
def test_a_target_that_the_loss_cannot_fit_is_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        rj.fit(np.eye(4), y, 0.1, loss=loss)


def test_a_measurement_is_not_taken_for_classes():
    with pytest.raises(ValueError, match="looks like a measurement"):
        read_target(np.linspace(0, 1, 5000), 5000, Multinomial())
