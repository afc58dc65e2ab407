import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import mean_poisson_deviance

import regjax as rj
from tests.oracles import LOSSES, sample

X, y = sample()


def test_a_given_grid_comes_back_whole_and_in_order():
    lams = [0.1, 5.0, 0.0, 0.1, 0.7]
    path = rj.path(X, y, lams)
    assert path.lams.tolist() == lams
    for lam, fit in zip(lams, path, strict=True):
        np.testing.assert_allclose(fit.coef, rj.fit(X, y, lam).coef, atol=1e-12)
    assert path[1:3].lams.tolist() == [5.0, 0.0] and path[-1].lam == 0.7
    with pytest.raises(IndexError):
        path[5]


def test_predictions_are_the_mean_response_and_need_the_offset():
    X, y = sample("poisson")
    offset, weights = np.linspace(-1, 1, 60), np.linspace(1, 2, 60)
    fit = rj.fit(X, y, 0.01, loss=LOSSES["poisson"], offset=offset)
    eta = X @ np.asarray(fit.coef) + float(fit.intercept) + offset
    np.testing.assert_allclose(fit.predict(X, offset), np.exp(eta))
    np.testing.assert_allclose(fit.predict(X, offset, kind="link"), eta)
    expected = mean_poisson_deviance(y, np.exp(eta), sample_weight=weights)
    assert fit.score(X, y, weights=weights, offset=offset) == pytest.approx(expected)
    with pytest.raises(ValueError, match="offset is missing"):
        fit.predict(X)
    with pytest.raises(ValueError, match="X has 3 columns"):
        fit.predict(X[:, :3], offset)


@pytest.mark.parametrize("labels", [("no", "yes"), (-1, 1), (1, 2), (False, True)])
def test_any_two_labels_are_classes(labels):
    X, y = sample("logistic")
    named = np.array(labels)[y.astype(int)]
    fit, plain = (rj.fit(X, target, 0.01, loss=LOSSES["logistic"]) for target in (named, y))
    probability = expit(X @ np.asarray(plain.coef) + float(plain.intercept))
    np.testing.assert_allclose(fit.predict(X), probability)
    assert np.array_equal(fit.predict(X, kind="class"), np.array(labels)[(probability > 0.5).astype(int)])
    assert fit.score(X, named) == plain.score(X, y)


def test_a_start_at_the_answer_takes_no_steps():
    first = rj.fit(X, y, 0.1)
    for init in (first, first.coef):
        again = rj.fit(X, y, 0.1, init=init)
        assert again.steps == 0
        np.testing.assert_allclose(again.coef, first.coef)


def test_results_pickle_and_have_a_short_repr():
    path = rj.path(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(path)).predict(X), path.predict(X))
    assert "100 strengths" in repr(path) and "converged=True" in repr(path[3])
    assert len(repr(path)) < 120
