"""`jit`, `vmap` and derivatives through a fit."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regjax as rj
from tests.marks import exhaustive
from tests.oracles import LOSSES, sample

SHAPES = [(60, 4), (30, 220)]


def inputs(family, shape):
    X, y = sample(family, *shape)
    rng, (n, p) = np.random.default_rng(1), shape
    y = 0.9 * y + 0.05  # inside the loss's range, so that it can move both ways
    settings = {
        "weights": rng.uniform(0.5, 2, n),
        "offset": 0.2 * rng.normal(size=n),
        "factors": rng.uniform(0.5, 2, p),
    }
    return {"X": X, "y": y, "lam": 0.05, "ratio": 0.8, "upper": np.full(p, 0.15)} | settings


def fitted(family, v):
    penalty = rj.penalties.ElasticNet(v["ratio"], factors=v["factors"])
    model = {"weights": v["weights"], "offset": v["offset"], "bounds": (-np.inf, v["upper"]), "penalty": penalty}
    fit = rj.fit(v["X"], v["y"], v["lam"], loss=LOSSES[family], tol=1e-12, **model)
    return jnp.sum(jnp.sin(fit.coef + 1)) + fit.intercept + fit.objective


@pytest.mark.parametrize(
    ("family", "shape"), [("squared", SHAPES[0]), exhaustive("poisson", SHAPES[0]), ("logistic", SHAPES[1])]
)
def test_the_gradient_in_every_input_matches_finite_differences(family, shape):
    values, rng = inputs(family, shape), np.random.default_rng(2)
    gradient = jax.jit(jax.grad(lambda v: fitted(family, v)))(values)
    for name, value in values.items():
        step = 1e-6 * rng.normal(size=np.shape(value))
        up, down = (fitted(family, values | {name: value + sign * step}) for sign in (1, -1))
        assert np.sum(gradient[name] * step) == pytest.approx(float(up - down) / 2, rel=1e-5), name


@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_derivatives_of_first_and_second_order_match_the_closed_form(shape):
    X, y = sample("squared", *shape)
    centred = X - X.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred / len(X) + 0.3 * np.eye(shape[1]))
    coef = inverse @ centred.T @ y / len(X)

    def ridge(lam):
        return rj.fit(X, y, lam, penalty=rj.penalties.Ridge(), standardize=False).coef

    np.testing.assert_allclose(jax.jacfwd(ridge)(0.3), -inverse @ coef, atol=1e-9)
    assert jax.grad(jax.grad(lambda lam: ridge(lam)[0]))(0.3) == pytest.approx(
        2 * (inverse @ inverse @ coef)[0], rel=1e-6
    )


@pytest.mark.parametrize("solver", [None, rj.solvers.FISTA()])
def test_a_lasso_paths_slope_is_the_closed_form_on_the_support_for_any_solver(solver):
    X, y = sample()
    gram, lams = np.cov(X.T, bias=True), jnp.array([0.3, 50.0, 0.02])
    path, slope = jax.jvp(
        lambda lams: rj.path(X, y, lams, standardize=False, solver=solver).coef, (lams,), (jnp.ones(3),)
    )
    for coef, found in zip(np.asarray(path), slope, strict=True):
        on, expected = coef != 0, np.zeros(4)
        expected[on] = -np.linalg.solve(gram[np.ix_(on, on)], np.sign(coef[on]))
        np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("solver", [None, rj.solvers.FISTA()])
def test_duplicate_constant_and_excluded_columns_put_no_nan_into_a_gradient(solver):
    X, y = sample()
    padded = np.column_stack([X, X[:, 0], np.ones(60), X[:, 1] ** 2])

    def fit_sum(X, lam, factors):
        return rj.fit(X, y, lam, penalty=rj.penalties.Lasso(factors=factors), solver=solver, tol=1e-10).coef.sum()

    gradients = jax.grad(fit_sum, (0, 1, 2))(padded, 0.1, np.append(np.ones(6), np.inf))
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    on = np.flatnonzero(rj.fit(X, y, 0.1).coef)
    slope = -np.linalg.solve(np.corrcoef(X[:, on].T), np.sign(rj.fit(X, y, 0.1).coef[on])) / X.std(axis=0)[on]
    assert gradients[1] == pytest.approx(slope.sum(), rel=1e-6)


def test_a_default_grid_moves_with_the_data():
    X, y = sample("logistic")
    step = 1e-6 * np.random.default_rng(0).normal(size=X.shape)

    def middle(X):
        return rj.path(X, y, loss=LOSSES["logistic"], tol=1e-12).coef[20]

    np.testing.assert_allclose(
        jax.jvp(middle, (X,), (step,))[1], (middle(X + step) - middle(X - step)) / 2, rtol=1e-5, atol=1e-13
    )


@pytest.mark.parametrize("shape", [SHAPES[0], exhaustive(SHAPES[1])])
def test_vmap_over_everything_matches_a_loop_and_bad_lanes_spoil_no_other(shape):
    lanes = [sample("poisson", *shape, seed) for seed in range(7)]
    X, y = (np.stack(arrays) for arrays in zip(*lanes, strict=True))
    weights, lams, ratios = np.ones_like(y), np.linspace(0.05, 0.3, 7), np.linspace(0.5, 1, 7)
    X[1, 3, 2], y[2, 0], weights[3, 5], lams[4], ratios[5] = np.nan, -1, -1, -0.1, 1.5

    def one(X, y, weights, lam, ratio):
        return rj.fit(
            X, y, lam, loss=LOSSES["poisson"], penalty=rj.penalties.ElasticNet(ratio), weights=weights, tol=1e-9
        )

    fits = jax.jit(jax.vmap(one))(X, y, weights, lams, ratios)
    assert fits.converged.tolist() == [True, False, False, False, False, False, True]
    for i in (0, 6):
        np.testing.assert_allclose(fits.coef[i], one(X[i], y[i], weights[i], lams[i], ratios[i]).coef, atol=1e-7)


def test_vmap_of_grad_of_a_path_over_targets():
    X, y = sample()
    targets = np.stack([y, y[::-1]])

    def total(y):
        return rj.path(X, y, [0.5, 0.01], penalty=rj.penalties.Ridge(), standardize=False).coef.sum()

    centred = X - X.mean(axis=0)
    expected = sum(
        np.linalg.solve(centred.T @ centred + 60 * lam * np.eye(4), centred.T).sum(axis=0) for lam in (0.5, 0.01)
    )
    np.testing.assert_allclose(jax.vmap(jax.grad(total))(targets), [expected, expected], atol=1e-12)


def test_a_loss_s_parameter_can_be_vmapped_and_differentiated():
    class Scaled(rj.Loss):
        scale: float

        def value(self, y, eta):
            return 0.5 * (self.scale * y - eta) ** 2

    X, y = sample()
    plain = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
    fit = jax.value_and_grad(lambda scale: rj.fit(X, y, 0.0, loss=Scaled(scale)).coef[0])
    np.testing.assert_allclose(
        jax.vmap(fit)(jnp.array([1.0, 3.0])), [[plain[0], 3 * plain[0]], [plain[0]] * 2], rtol=1e-6
    )


def test_the_gradient_of_the_cost_at_zero_has_no_nan():
    x, z = np.repeat([1.0, -1], 4)[:, None], np.array([1, 1, 1, 0, 1, 0, 0, 0])
    model = {"loss": LOSSES["logistic"], "penalty": rj.penalties.Ridge()}
    assert jax.grad(rj.cost)(jnp.zeros(1), 0.0, x, z, 1.0, **model)[0] == pytest.approx(-0.25)


def test_new_values_do_not_recompile(caplog):
    def call(seed):
        X, y = sample("logistic", seed=seed)
        model = {
            "loss": rj.losses.Logistic(),
            "penalty": rj.penalties.ElasticNet(0.2 + seed / 10),
            "tol": 10.0 ** -(5 + seed),
        }
        return rj.fit(X, y, 0.01 * (1 + seed), **model), rj.cross_validate(X, y, **model)

    call(0)
    with jax.log_compiles():
        call(1)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
        assert "Compiling" in caplog.text
