import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import regjax as rj
from regjax.penalties import Ridge

N, P = 120, 40
FOLDS, MODEL = np.arange(N) % 4, {"penalty": Ridge(), "weights": 1.0 + np.arange(N) % 3}


def data(coef, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N + 4000, P))
    y = X @ coef + 1.5 * rng.normal(size=len(X))
    return X[:N], y[:N], X[N:], y[N:]


X, Y, X_TEST, Y_TEST = data(np.r_[1, -1, 1, -1, np.zeros(P - 4)])


def held_out_error(strengths):
    """The cross-validated MSE of ridge with a strength per column, from the normal equations."""
    total = 0
    for k in range(4):
        w = MODEL["weights"] * (k != FOLDS)
        w, Z, y = w / w.sum(), X - np.average(X, 0, w), Y - np.average(Y, weights=w)
        gram = Z.T * w @ Z
        coef = np.linalg.solve(gram + np.diag(strengths * np.diag(gram)), Z.T @ (w * y))
        total += np.sum((MODEL["weights"] * (y - Z @ coef) ** 2)[k == FOLDS])
    return total / MODEL["weights"].sum()


@pytest.mark.parametrize("start", [1e-4, None, 100.0])
def test_one_strength_ends_at_the_least_held_out_error(start):
    best = minimize_scalar(lambda log: held_out_error(np.exp(log)), bounds=(-8, 5), method="bounded")
    tuned = rj.tune(X, Y, start, FOLDS, **MODEL)
    assert tuned.lam == pytest.approx(np.exp(best.x), rel=1e-3)
    assert tuned.history.score[tuned.step] == pytest.approx(best.fun, rel=1e-7)


def test_a_step_follows_the_gradient_of_the_held_out_error():
    by = np.repeat(["b", "a"], [4, P - 4])
    tuned = rj.tune(X, Y, 0.3, FOLDS, by=by, steps=1, optimizer=optax.sgd(1.0), stop_early=False, **MODEL)
    moves = [np.exp(1e-5 * (by == label)) for label in "ab"]
    slopes = np.array([held_out_error(0.3 * move) - held_out_error(0.3 / move) for move in moves]) / 2e-5
    expected = -(slopes + slopes.sum()) / held_out_error(0.3)
    assert tuned.labels == ("a", "b")
    np.testing.assert_allclose(np.log(tuned.history.strengths[1] / 0.3), expected, rtol=1e-6)


def test_a_strength_per_column_beats_the_grid_on_new_rows_and_can_be_refitted():
    frame = pd.DataFrame(X).add_prefix("x")
    tuned = rj.tune(frame, Y, None, FOLDS, by="column", **MODEL)
    grid = rj.cross_validate(X, Y, None, FOLDS, **MODEL).best("min")
    assert tuned.fit.score(X_TEST, Y_TEST) < 0.9 * grid.score(X_TEST, Y_TEST)
    assert tuned.labels == tuple(frame.columns)
    assert tuned.history.score[tuned.step] == pytest.approx(held_out_error(tuned.strengths), rel=1e-9)
    np.testing.assert_allclose(rj.fit(X, Y, tuned.lam, **MODEL | {"penalty": tuned.penalty}).coef, tuned.fit.coef)


def test_when_the_columns_are_alike_the_defaults_do_not_fit_the_folds():
    X, y, X_test, y_test = data(np.full(P, 0.25))
    careful, greedy = (rj.tune(X, y, None, FOLDS, by="column", stop_early=flag, **MODEL) for flag in (True, False))
    assert careful.step == 0
    assert greedy.history.score[greedy.step] < careful.history.score[0]
    assert greedy.fit.score(X_test, y_test) > careful.fit.score(X_test, y_test)


def test_neither_ys_units_nor_the_scores_direction_moves_the_strength():
    plain = rj.tune(X, Y, 1.0, FOLDS, **MODEL)
    small = rj.tune(X, 1e-9 * Y, 1.0, FOLDS, **MODEL)
    upward = rj.tune(X, Y, 1.0, FOLDS, score=lambda y, mean, w: -jnp.sum(w * (y - mean) ** 2), **MODEL)
    assert [small.lam, upward.lam] == pytest.approx([plain.lam] * 2)


def test_a_logistic_lasso_ends_at_least_as_low_as_its_grid():
    model = {"loss": rj.losses.Logistic(), "weights": MODEL["weights"]}
    cv, tuned = rj.cross_validate(X, Y > 0, None, FOLDS, **model), rj.tune(X, Y > 0, None, FOLDS, **model)
    assert tuned.history.score[0] == pytest.approx(float(cv.mean.min()), rel=1e-5)
    assert tuned.history.score[tuned.step] < tuned.history.score[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "row"}, "by must be"),
        ({"by": [0, 1]}, "by must be"),
        ({"lam": 0}, "lam must be positive"),
        ({"steps": -1}, "steps must"),
        ({"optimizer": "adam"}, "optimizer must"),
        ({"by": "column", "folds": 2}, "too few"),
        ({"score": "auc", "loss": rj.losses.Logistic()}, "no gradient"),
        ({"lam": 1.0, "score": lambda y, mean, w: np.asarray(w) @ np.asarray(y - mean) ** 2}, "written with jax.numpy"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        rj.tune(X, Y > 0, **MODEL | arguments)
