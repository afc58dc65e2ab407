"""The newer losses and penalties: their derivatives, degrees of freedom, budgets, and agreement with scikit-learn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

import regjax as rj
from tests.catalogue import DIFFERENCES, LAMS, PENALTIES, Case, K, N, P
from tests.marks import exhaustive


@pytest.mark.parametrize(
    "names",
    [
        exhaustive(("Gamma", "MCP")),
        exhaustive(("Tweedie", "SLOPE")),
        exhaustive(("Huber", "SCAD")),
        ("Cox", "SparseGroupLasso"),
        ("Multinomial", "GroupLasso"),
        ("several targets", "Tikhonov"),
        ("Custom", "your own, with a prox"),
    ],
    ids=" with ".join,
)
def test_derivatives_through_fit_match_finite_differences(names):
    case, random = Case(*names), np.random.default_rng(1)
    probe = random.normal(size=(P, *case.loss.outputs))

    @jax.jit
    @jax.value_and_grad
    def measure(inputs):
        lam, X, weights, offset = inputs
        fit = rj.fit(X, case.y, lam, **case.model | {"weights": weights, "offset": offset, "tol": 1e-12})
        return jnp.sum(probe * fit.coef) + jnp.sum(fit.intercept**2) + fit.objective

    inputs = [np.array(0.04), case.X, case.weights, case.offset]
    for k, slope in enumerate(measure(inputs)[1]):
        step = 1e-6 * random.normal(size=slope.shape)
        up, down = (measure([*inputs[:k], inputs[k] + way * step, *inputs[k + 1 :]])[0] for way in (1, -1))
        assert np.sum(np.asarray(slope) * step) == pytest.approx(float(up - down) / 2, rel=1e-4)


def fitted(case, X=None, **changes):
    return rj.path(case.X if X is None else X, case.y, LAMS, **case.model | changes)


@pytest.mark.parametrize(
    "names",
    [
        ("Squared", "SCAD"),
        ("Squared", "SLOPE"),
        ("Logistic", "Tikhonov"),
        ("Multinomial", "GroupLasso"),
        ("several targets", "Lasso"),
        ("several targets", "Ridge"),
        ("several targets", "ElasticNet"),
    ],
    ids=" with ".join,
)
def test_df_is_how_far_the_predictors_resist_their_own_offsets(names):
    case = Case(*names)
    path = fitted(case)
    df, before, trace = np.asarray(path.df), jax.device_get(path.estimates), 0
    for place in np.ndindex(case.offset.shape):
        offset = case.offset.copy()
        offset[place] += 1e-5
        after = jax.device_get(fitted(case, offset=offset, tol=1e-12).estimates)
        moved = np.tensordot(after.coef - before.coef, case.X[place[0]], (1, 0)) + after.intercept - before.intercept
        trace -= moved[:, *place[1:]] / 1e-5
    intercepts = {"Multinomial": K - 1, "several targets": K}.get(names[0], 1)
    np.testing.assert_allclose(df, trace - intercepts, atol=2e-3)
    assert path.best("bic").lam == LAMS[np.argmin(path.bic)]


@pytest.mark.parametrize(
    "names", [("Cox", "Lasso"), exhaustive(("Multinomial", "SparseGroupLasso"))], ids=" with ".join
)
def test_sparse_columns_and_single_fits_give_the_dense_path(names):
    case = Case(*names)
    X = 4.0 * (case.X > 0.5)
    dense = fitted(case, X)
    for layout in (sparse.csr_array, sparse.csc_matrix):
        np.testing.assert_allclose(fitted(case, layout(X)).coef, dense.coef, atol=1e-7)
    for lam, coef in zip(LAMS, np.asarray(dense.coef), strict=True):
        np.testing.assert_allclose(rj.fit(X, case.y, lam, **case.model).coef, coef, atol=1e-7)


@pytest.mark.parametrize(("name", "power"), [("SLOPE", 1), ("Tikhonov", 2)])
def test_a_budget_on_any_norm_gives_the_fit_that_spends_it(name, power):
    case = Case("Squared", name)
    fit = rj.fit_within(case.X, case.y, 0.7, **case.model)
    spent = power * PENALTIES[name].value(np.asarray(fit.coef)[:, None] * case.scale, 1)
    assert spent == pytest.approx(0.7**power) and case.violation(fit) < 1e-8


def test_tikhonovs_posterior_spends_a_degree_of_freedom_on_each_direction_that_it_leaves_free():
    case = Case("Squared", "Tikhonov")
    posterior = rj.bayes.posterior(case.X, case.y, 0.1, standardize=False, **case.plain)
    Z, D = np.column_stack([np.ones(N), case.X]), np.pad(DIFFERENCES, ((0, 0), (1, 0)))
    inverse = np.linalg.inv(Z.T @ Z + 0.1 * N * D.T @ D)
    misfit = case.y @ (case.y - Z @ inverse @ Z.T @ case.y)
    assert posterior.dof == N - 2
    np.testing.assert_allclose(posterior.covariance(), inverse * misfit / (N - 4), rtol=1e-7, atol=1e-12)


def test_a_loss_with_a_dispersion_is_given_no_posterior_without_it():
    case = Case("Gamma", "Ridge")
    with pytest.raises(ValueError, match="noise must be given for Gamma"):
        rj.bayes.posterior(case.X, case.y, 0.1, **case.plain)


@pytest.mark.parametrize("name", ["Gamma", "Tweedie", "Multinomial", "several targets"])
def test_a_model_agrees_with_scikit_learns(name):
    case, exact = Case(name, "Ridge"), {"tol": 1e-12, "max_iter": 10_000}
    ridge = rj.penalties.Ridge(factors=np.ones(P))
    logistic = rj.scalings.to_sklearn(LAMS[0], N, loss=rj.losses.Logistic(), penalty=rj.penalties.Ridge())[-1]
    penalty, peer = {
        "Gamma": (ridge, linear_model.GammaRegressor(alpha=LAMS[0], **exact)),
        "Tweedie": (ridge, linear_model.TweedieRegressor(power=1.5, alpha=LAMS[0], **exact)),
        "Multinomial": (ridge, logistic.set_params(**exact)),
        "several targets": (rj.penalties.GroupLasso(), linear_model.MultiTaskLasso(alpha=LAMS[0], **exact)),
    }[name]
    path = fitted(case, penalty=penalty, weights=np.ones(N), offset=0 * case.offset, standardize=False)
    peer.fit(case.X, case.y)
    np.testing.assert_allclose(path.coef[0], peer.coef_.T, atol=1e-5)
    np.testing.assert_allclose(path.intercept[0], peer.intercept_, atol=1e-5)


def test_the_posterior_of_cox_is_in_the_units_of_its_predictions():
    case = Case("Cox", "Ridge")
    posterior = rj.bayes.posterior(case.X + 3, case.y, 0.1, **case.model)
    covariance, ends = np.asarray(posterior.covariance()), posterior.predict_interval(case.X, offset=0, kind="link")
    assert posterior.intercept_sd == 0 and len(posterior.to_frame()) == P
    deviation = np.sqrt(np.diag(case.X @ covariance[1:, 1:] @ case.X.T))
    np.testing.assert_allclose((ends.upper - ends.lower) / 2, 1.959964 * deviation, rtol=1e-6)
