import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import regjax as rj
from regjax.penalties import Lasso, Ridge

TALL, WIDE = (40, 6), (12, 30)


def data(shape, seed=0):
    rng = np.random.default_rng(seed)
    n, p = shape
    X = rng.normal(size=shape) * rng.uniform(0.3, 3, p) + rng.normal(size=p)
    return X, 2 + X[:, :3] @ [1.0, -0.5, 0.3] + rng.normal(size=n), 1.0 + np.arange(n) % 3


def deviations(X, w):
    return np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))


def dense(X, y, w, rates, noise):
    """The posterior from the normal equations, where `rates` are the diagonal of σ² times the prior's precision."""
    A = np.c_[np.ones(len(X)), X]
    precision = A.T * w @ A + np.diag(np.r_[0, rates])
    return np.linalg.solve(precision, A.T @ (w * y)), noise**2 * np.linalg.inv(precision)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_ridge_posterior_solves_the_normal_equations(shape, standardize):
    X, y, w = data(shape)
    factors = np.r_[0, np.linspace(0.5, 2, shape[1] - 1)]
    found = rj.bayes.posterior(X, y, 0.3, noise=0.7, weights=w, standardize=standardize, penalty=Ridge(factors=factors))
    mean, covariance = dense(X, y, w, 0.3 * w.sum() * factors * deviations(X, w) ** (2 * standardize), 0.7)
    sd = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(np.r_[found.intercept, found.coef], mean, rtol=1e-8)
    np.testing.assert_allclose(found.covariance(), covariance, rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(np.r_[found.intercept_sd, found.sd], sd, rtol=1e-9)
    np.testing.assert_allclose(found.interval(0.9), stats.norm.interval(0.9, mean[1:], sd[1:]), rtol=1e-8)
    new = np.c_[np.ones(shape[0]), data(shape, 1)[0]]
    spread = np.sqrt(np.sum(new @ covariance * new, axis=1) + 0.7**2 / w)
    ends = found.predict_interval(new[:, 1:], kind="observation", weights=w)
    np.testing.assert_allclose(ends, stats.norm.interval(0.95, new @ mean, spread), rtol=1e-8)


def test_constant_duplicate_and_excluded_columns_keep_their_priors():
    X, y, w = data(TALL)
    X[:, 3], X[:, 4] = 2.0, X[:, 1]
    penalty = Ridge(factors=[0, 1, 1, 1, 1, np.inf])
    found = rj.bayes.posterior(X, y, 0.3, noise=0.7, weights=w, standardize=False, penalty=penalty)
    covariance = dense(X[:, :5], y, w, 0.3 * w.sum() * np.r_[0, 1, 1, 1, 1], 0.7)[1]
    np.testing.assert_allclose(found.covariance(), np.pad(covariance, (0, 1)), atol=1e-12)
    np.testing.assert_allclose(found.sd, np.r_[np.sqrt(np.diag(covariance))[1:], 0], rtol=1e-9)


def test_with_no_intercept_and_an_offset_the_posterior_is_that_of_the_rest():
    X, y, w = data(TALL)
    found = rj.bayes.posterior(X, y, 0.3, noise=0.7, offset=w, intercept=False, standardize=False)
    inverse = np.linalg.inv(X.T @ X + 12 * np.eye(6))
    np.testing.assert_allclose(found.coef, inverse @ X.T @ (y - w), rtol=1e-9)
    np.testing.assert_allclose(found.covariance(), np.pad(0.49 * inverse, (1, 0)), atol=1e-13)


def test_flat_priors_and_unknown_noise_give_the_classical_t_intervals():
    X, y, _ = data(TALL)
    frame = rj.bayes.posterior(pd.DataFrame(X, columns=list("abcdef")), y, 0.0).to_frame()
    mean, inverse = dense(X, y, np.ones(40), np.zeros(6), 1.0)
    error = np.sqrt(np.diag(inverse) * np.sum((y - mean[0] - X @ mean[1:]) ** 2) / 33)
    assert list(frame.index[1:]) == list("abcdef")
    np.testing.assert_allclose(frame[["lower", "upper"]].T, stats.t.interval(0.95, 33, mean, error), rtol=1e-9)
    np.testing.assert_allclose(frame["sd"], stats.t.std(33, mean, error), rtol=1e-9)


def test_a_weight_counts_as_repeated_rows():
    X, y, w = data(TALL)
    weighted = rj.bayes.posterior(X, y, weights=w)
    repeated = rj.bayes.posterior(X.repeat(w.astype(int), 0), y.repeat(w.astype(int)))
    for name in ("lam", "noise", "log_evidence", "sd"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-5)


def test_draws_have_the_posterior_mean_and_covariance():
    X, y, w = data(WIDE)
    found = rj.bayes.posterior(X, y, 0.3, weights=w, penalty=Ridge(factors=np.r_[0, np.ones(29)]))
    coef, intercept = found.sample(40_000, jax.random.key(1))
    sd, draws = np.r_[found.intercept_sd, found.sd], np.c_[intercept, coef]
    np.testing.assert_allclose((draws.mean(0) - np.r_[found.intercept, found.coef]) / sd, 0, atol=0.025)
    np.testing.assert_allclose((np.cov(draws.T) - found.covariance()) / np.outer(sd, sd), 0, atol=0.035)


def test_a_wide_posterior_needs_no_square_array():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, 200_000)), rng.normal(size=10)  # a square would take 320 GB
    found = rj.bayes.posterior(X, y, 50.0, noise=1.0, standardize=False)
    X -= X.mean(0)
    seen = np.sum(X * np.linalg.solve(X @ X.T + 500 * np.eye(10), X), axis=0)
    np.testing.assert_allclose(found.sd**2, (1 - seen) / 500, rtol=1e-10)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_the_logistic_covariance_is_the_inverse_hessian_at_the_mode(shape):
    X, y, w = data(shape)
    y = y > np.median(y)
    found = rj.bayes.posterior(X, y, 0.05, weights=w, loss=rj.losses.Logistic())
    eta = np.asarray(found.fit.predict(X, kind="link"))
    curvature = w * special.expit(eta) * special.expit(-eta)
    covariance = dense(X, y, curvature, 0.05 * w.sum() * deviations(X, w) ** 2, 1.0)[1]
    np.testing.assert_allclose(found.covariance(), covariance, rtol=1e-7, atol=1e-12)
    A = np.c_[np.ones(len(X)), X]
    ends = stats.norm.interval(0.95, eta, np.sqrt(np.sum(A @ covariance * A, axis=1)))
    np.testing.assert_allclose(found.predict_interval(X), special.expit(ends), rtol=1e-7)


def test_any_smooth_penalty_has_a_laplace_approximation():
    class Soft(rj.Penalty):
        def value(self, coef, lam):
            return lam * jnp.sum(jnp.sqrt(1 + coef**2) - 1)

    X, y, _ = data(TALL)
    found = rj.bayes.posterior(X, y, 0.3, noise=0.7, penalty=Soft(), standardize=False)
    covariance = dense(X, y, np.ones(40), 12 * (1 + np.asarray(found.coef) ** 2) ** -1.5, 0.7)[1]
    np.testing.assert_allclose(found.covariance(), covariance, rtol=1e-8)
    np.testing.assert_allclose(found.sd**2, np.diag(covariance)[1:], rtol=1e-8)
    with pytest.raises(ValueError, match="penalty must be Ridge"):
        rj.bayes.posterior(X, y, penalty=Soft())


def marginal(X, y, lam, noise, factors):
    """log ∫ N(y; Fb, K) db, for the columns F that have flat priors and the covariance K of everything else."""
    F, Z = np.c_[np.ones(len(X)), X[:, factors == 0]], (X / X.std(0))[:, factors > 0]
    K = noise**2 * (np.eye(len(X)) + Z / (len(X) * lam * factors[factors > 0]) @ Z.T)
    precision = F.T @ np.linalg.solve(K, F)
    centre = F @ np.linalg.solve(precision, F.T @ np.linalg.solve(K, y))
    return stats.multivariate_normal.logpdf(y, centre, K) - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_the_evidence_is_the_marginal_density_of_y(shape):
    X, y, _ = data(shape)
    factors = np.r_[0, np.linspace(0.5, 2, shape[1] - 1)]
    model = {"weights": np.ones(len(y)), "penalty": Ridge(factors=factors)}
    known = rj.bayes.evidence(X, y, [0.01, 3.0], noise=0.7, **model).log_evidence
    np.testing.assert_allclose(known, [marginal(X, y, lam, 0.7, factors) for lam in (0.01, 3.0)], rtol=1e-10)
    unknown = rj.bayes.evidence(X, y, [3.0], **model).log_evidence[0]
    area = integrate.quad(lambda t: np.exp(marginal(X, y, 3.0, np.exp(t / 2), factors) - unknown), -6, 6)[0]
    assert area == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("noise", [1.0, 1e-4])
def test_the_chosen_strength_maximises_the_evidence_even_below_the_usual_grid(noise):
    X = data(TALL)[0]
    y = X @ np.linspace(-1, 1, 6) + noise * np.random.default_rng(5).normal(size=40)
    found = rj.bayes.posterior(X, y, noise=noise)
    # MacKay's condition for a stationary point: the prior's precision times ‖w‖² is the effective parameters.
    assert 40 * found.lam / noise**2 * np.sum((found.coef * X.std(0)) ** 2) == pytest.approx(
        float(found.fit.df), rel=1e-4
    )
    assert found.log_evidence >= rj.bayes.evidence(X, y, np.geomspace(1e-12, 100, 30), noise=noise).log_evidence.max()


def test_the_logistic_evidence_is_close_to_quadrature_and_peaks_where_it_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.random(300) < special.expit(0.3 + x)
    b, slope = np.meshgrid(*[np.linspace(-1, 2.5, 141)] * 2)
    eta = b[..., None] + slope[..., None] * x
    likelihood = np.sum(y * eta - np.logaddexp(0, eta), axis=-1)
    found = rj.bayes.evidence(x[:, None], y, loss=rj.losses.Logistic(), standardize=False)
    lams = np.array([found.lam / 1.1, found.lam, found.lam * 1.1])
    exact = [
        special.logsumexp(likelihood + stats.norm.logpdf(slope, 0, (300 * lam) ** -0.5), b=0.025**2) for lam in lams
    ]
    assert found.log_evidence.max() == pytest.approx(exact[1], abs=0.02)
    assert np.argmax(exact) == 1


def test_evidence_that_rises_for_ever_warns():
    X = data(TALL)[0]
    with pytest.warns(rj.ConvergenceWarning, match="keeps rising"):
        rj.bayes.evidence(X, X[:, 0])


def test_a_constant_target_has_zero_coefficients_and_no_nan():
    with pytest.warns(rj.ConvergenceWarning, match="no signal"):
        found = rj.bayes.posterior(data(TALL)[0], np.full(40, 7.0))
    np.testing.assert_allclose(found.to_frame(), np.pad([[7.0, 0, 7, 7]], ((0, 6), (0, 0))), atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        (TALL, {"penalty": Lasso()}, "must be smooth"),
        (TALL, {"bounds": (0, None)}, "bounds must be None"),
        (TALL, {"noise": 0}, "noise must be positive"),
        (TALL, {"weights": np.full(40, 1 / 80)}, "Weights count rows"),
        (WIDE, {"lam": 0.0, "noise": 1.0}, "improper"),
    ],
)
def test_models_with_no_gaussian_posterior_are_refused(shape, arguments, message):
    with pytest.raises(ValueError, match=message):
        rj.bayes.posterior(*data(shape)[:2], **arguments)
