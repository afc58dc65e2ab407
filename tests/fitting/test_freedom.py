import copy
import gc
import pickle
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regjax as rj
from regjax.losses import Logistic, Poisson, Squared
from regjax.penalties import ElasticNet, Ridge

LAMS = np.array([0.05, 0.3, 0.01])
NET = ElasticNet(0.5)


def data(loss, n=60, p=6):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p)) * random.uniform(0.5, 3, p) + 1
    eta = 0.4 * (X[:, 0] - X[:, 1])
    draws = {
        Squared: eta + random.normal(size=n),
        Logistic: eta > random.logistic(size=n),
        Poisson: random.poisson(np.exp(eta / 2)),
    }
    return X, draws[type(loss)].astype(float)


def hat_trace(X, fit, rates, on, weights=None, offset=None, intercept=True):
    weights = np.ones(len(X)) if weights is None else weights
    mean = np.asarray(fit.predict(X, offset))
    curvature = {Squared: 1, Logistic: mean * (1 - mean), Poisson: mean}[type(fit.loss)] * weights / weights.sum()
    variance = np.diag(np.cov(X.T, aweights=weights, ddof=0))
    Z = np.column_stack([np.ones((len(X), int(intercept))), X[:, on]])
    hessian = Z.T * curvature @ Z
    ridge = np.pad((float(fit.lam) * rates * variance)[on], (int(intercept), 0))
    return np.trace(np.linalg.solve(hessian + np.diag(ridge), hessian)) - intercept


def test_the_elastic_nets_df_is_the_divergence_of_its_predictions():
    X, y = data(Squared())
    path = rj.path(X, y, LAMS, penalty=NET)
    moved = [rj.path(X, y + 1e-6 * row, LAMS, penalty=NET).predict(X)[:, i] for i, row in enumerate(np.eye(60))]
    divergence = (np.sum(moved, axis=0) - np.sum(path.predict(X), axis=1)) / 1e-6
    np.testing.assert_allclose(path.df, divergence - 1, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "ratio", "shape"),
    [(Logistic(), 0.0, (60, 6)), (Logistic(), 0.0, (20, 150)), (Squared(), 0.002, (20, 150))],
)
def test_df_is_the_trace_of_the_hat_matrix_on_tall_and_wide_data(loss, ratio, shape):
    X, y = data(loss, *shape)
    path = rj.path(X, y, LAMS, loss=loss, penalty=ElasticNet(ratio))
    expected = [hat_trace(X, fit, 1 - ratio, np.asarray(fit.coef) != 0) for fit in path]
    np.testing.assert_allclose(path.df, expected, rtol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_df_minds_weights_offsets_factors_and_bounds(intercept):
    X, y = data(Poisson())
    factors, rows = np.array([1, 1, 0, 2, np.inf, 0.5]), {"weights": np.arange(60.0) % 4, "offset": X[:, 5] / 10}
    model = {"loss": Poisson(), "penalty": ElasticNet(0.3, factors=factors), "bounds": (-1, 0.1)}
    path = rj.path(X, y, LAMS, intercept=intercept, **model, **rows)
    coef = np.asarray(path.coef)
    assert (coef == 0.1).any()
    on = (coef != 0) & (coef != 0.1)
    expected = [hat_trace(X, path[i], 0.7 * factors, on[i], intercept=intercept, **rows) for i in range(3)]
    np.testing.assert_allclose(path.df, expected, rtol=1e-8)


def test_a_column_and_its_copy_are_one_degree_of_freedom_for_the_lasso():
    X, y = data(Squared())
    X[:, 5] = X[:, 0]
    fit = rj.fit(X, y, 0.01, solver=rj.solvers.FISTA())
    assert fit.coef[0] != 0 and fit.coef[5] != 0
    assert fit.df == pytest.approx(int(fit.nonzero) - 1, abs=1e-9)


def test_ridges_df_is_right_when_one_column_is_in_far_larger_units():
    X, y = data(Squared())
    centred = X - X.mean(axis=0)
    gram = centred.T @ centred / 60
    units = np.array([1e9, 1, 1, 1, 1, 1])
    expected = [np.trace(np.linalg.solve(gram + np.diag(lam / units**2), gram)) for lam in LAMS]
    np.testing.assert_allclose(rj.path(X * units, y, LAMS, penalty=Ridge(), standardize=False).df, expected)


def test_the_gradient_of_df_includes_the_move_of_the_fit():
    X, y = data(Logistic())

    def df(lam):
        return rj.fit(X, y, lam, loss=Logistic(), penalty=Ridge(), tol=1e-10).df

    np.testing.assert_allclose(jax.grad(df)(0.1), (df(0.10001) - df(0.09999)) / 2e-5, rtol=1e-5)


def test_a_users_own_penalty_has_the_df_of_the_built_in_one():
    class Net(rj.Penalty):
        def value(self, coef, lam):
            return lam * jnp.sum(jnp.abs(coef) / 2 + coef**2 / 4)

        def prox(self, coef, lam, step):
            return rj.penalties.soft_threshold(coef, lam * step / 2) / (1 + lam * step / 2)

    X, y = data(Squared())
    np.testing.assert_allclose(rj.path(X, y, LAMS, penalty=Net()).df, rj.path(X, y, LAMS, penalty=NET).df, rtol=1e-8)


def test_parts_of_a_path_and_the_path_of_a_cross_validation_have_df():
    X, y = data(Squared())
    whole = np.asarray(rj.path(X, y, LAMS, penalty=NET).df)
    path = rj.path(X, y, LAMS, penalty=NET)
    np.testing.assert_allclose(path[::-1][:2].df, whole[[2, 1]])
    assert path[-1].df == pytest.approx(whole[2])
    assert rj.fit(X, y, LAMS[0], penalty=NET).df == pytest.approx(whole[0])
    np.testing.assert_allclose(rj.cross_validate(X, y, LAMS, penalty=NET).path.df, whole)
    np.testing.assert_allclose(path.to_frame("statistics")["df"], whole)


def test_a_pickle_has_df_and_none_of_the_rows():
    X, y = data(Logistic(), 20, 150)
    path = rj.path(X, y, LAMS, loss=Logistic(), penalty=Ridge())
    saved = pickle.dumps(path)
    assert len(saved) < X.nbytes / 3
    np.testing.assert_array_equal(pickle.loads(saved).df, path.df)
    np.testing.assert_array_equal(copy.deepcopy(path).df, path.df)


def test_a_result_lets_go_of_the_rows_once_df_is_known():
    X, y = data(Logistic())
    path = rj.path(X, y, LAMS, loss=Logistic(), penalty=Ridge())
    rows = weakref.ref(path._freedom.sample)
    assert np.all(path.df > 0)
    gc.collect()
    assert rows() is None


def test_results_of_different_data_are_pytrees_of_one_structure_without_rows():
    X, y = data(Logistic())
    one, other = (rj.path(Z, y, LAMS, loss=Logistic(), penalty=Ridge()) for Z in (X, X[::-1]))
    known = np.asarray(one.df)
    assert jax.tree.structure(one) == jax.tree.structure(other)
    assert max(np.size(leaf) for leaf in jax.tree.leaves(other)) == 18
    through = jax.jit(lambda path: path)
    np.testing.assert_array_equal(through(one).df, known)
    with pytest.raises(ValueError, match="Read df before"):
        through(other).best("bic")
    with pytest.raises(RuntimeError, match="Read df before"):
        jax.block_until_ready(jax.jit(lambda path: path.df)(other))


def test_df_and_best_work_inside_jit_and_vmap():
    X, y = data(Squared())

    def choose(y):
        path = rj.path(X, y, LAMS, penalty=NET)
        return path.df, path.best("bic").lam

    targets = np.stack([y, y[::-1]])
    df, lam = jax.jit(jax.vmap(choose))(targets)
    np.testing.assert_allclose(df, [choose(y)[0] for y in targets], atol=1e-9)
    np.testing.assert_array_equal(lam, [choose(y)[1] for y in targets])
