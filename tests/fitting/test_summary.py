import jax
import numpy as np
import pandas as pd
import pytest

import regjax as rj

# Orthogonal columns of unit deviation, so that the lasso soft-thresholds (3, -2, 0.5).
H = pd.DataFrame({"a": [1, 1, 1, 1, -1, -1, -1, -1], "b": [1, 1, -1, -1] * 2, "c": [1, -1] * 4})
Y = 5 + 3 * H.a - 2 * H.b + 0.5 * H.c


def test_a_summary_lists_the_kept_coefficients_under_the_quality_of_the_fit():
    summary = rj.fit(H, Y, 1.0).summary()
    lines = summary.splitlines()
    assert (
        lines[0]
        == f"Squared loss at lam=1: 2 of 3 columns kept, {1 - 2.25 / 13.25:.1%} of the training deviance explained"
    )
    assert lines[1].startswith("Converged, with a duality gap of")
    assert lines[3:] == [
        "variable     coefficient",
        "(intercept)            5",
        "a                      2",
        "b                     -1",
    ]
    assert repr(summary) == str(summary)


def test_a_summary_says_how_many_coefficients_it_leaves_out():
    fit = rj.fit(H.to_numpy(), Y, 0.1)
    assert [line.split()[0] for line in fit.summary(most=None).splitlines()[-3:]] == ["x0", "x1", "x2"]
    assert fit.summary(most=1).endswith("2.9\n... and 2 more")


def test_a_ridge_summary_gives_the_effective_parameters():
    assert "1.5 effective parameters" in rj.fit(H, Y, 1.0, penalty=rj.penalties.Ridge()).summary()


def test_a_summary_names_the_classes_and_does_not_hide_a_failure():
    with pytest.warns(rj.ConvergenceWarning):
        fit = rj.fit(H, np.where(Y > 5, "yes", "no"), 0.01, loss=rj.losses.Logistic(), max_steps=1)
    assert "NOT CONVERGED" in fit.summary()
    assert "log-odds of 'yes' against 'no'" in fit.summary()


def test_names_neither_control_the_terminal_nor_break_the_alignment():
    lines = rj.fit(H.set_axis(["\x1b[31m\n", "面積", "c"], axis=1), Y, 1.0).summary().splitlines()
    assert lines[-2:] == [r"\x1b[31m\n             2", "面積                  -1"]


def test_a_fits_frame_holds_the_intercept_and_every_coefficient():
    assert rj.fit(H, Y, 1.0).to_frame().coef.to_dict() == pytest.approx({"(intercept)": 5, "a": 2, "b": -1, "c": 0})


def test_a_paths_frames_have_a_row_per_strength():
    path = rj.path(H, Y, [1.0, 4.0, 2.5])
    frame, statistics = path.to_frame(), path.to_frame("statistics")
    assert frame.index.tolist() == statistics.index.tolist() == [1, 4, 2.5]
    assert list(frame) == ["(intercept)", "a", "b", "c"]
    np.testing.assert_allclose(frame, [[5, 2, -1, 0], [5, 0, 0, 0], [5, 0.5, 0, 0]], atol=1e-9)
    np.testing.assert_allclose(statistics.explained, 1 - np.array([2.25, 13.25, 10.5]) / 13.25, atol=1e-9)
    assert statistics.nonzero.tolist() == [2, 0, 1]
    assert statistics.converged.all()


def test_a_curves_frame_marks_the_chosen_strengths():
    scores = np.array([0.7, 0.9, 1.1, 1.3])[:, None] + [0, 0.2, 0.12]
    converged = np.array([[True, False, True]] + [[True] * 3] * 3)
    frame = rj.CrossValidation(rj.path(H, Y, [1.0, 4.0, 2.5]), scores, np.ones(4), converged, None, "mae").to_frame()
    np.testing.assert_allclose(frame[["mae", "se"]], np.c_[[1, 1.2, 1.12], [np.sqrt(0.05 / 3)] * 3])
    assert frame.chosen.to_dict() == {1: "min", 4: "", 2.5: "1se"}
    assert frame.converged.tolist() == [True, False, True]


def test_a_batch_of_fits_is_refused():
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), rj.fit(H, Y, 1.0))
    with pytest.raises(ValueError, match="needs one result"):
        batch.summary()
