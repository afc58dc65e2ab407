"""Independent answers, in NumPy and SciPy, for a model given by regjax's keywords."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, xlogy

import regjax as rj

LOSSES = {"squared": rj.losses.Squared(), "logistic": rj.losses.Logistic(), "poisson": rj.losses.Poisson()}
MEAN = {"Squared": lambda eta: eta, "Logistic": expit, "Poisson": np.exp}
HALF_DEVIANCE = {
    "Squared": lambda y, eta: (y - eta) ** 2 / 2,
    "Logistic": lambda y, eta: np.logaddexp(0, eta) - y * eta + xlogy(y, y) + xlogy(1 - y, 1 - y),
    "Poisson": lambda y, eta: np.exp(eta) - y * eta + xlogy(y, y) - y,
}


def sample(family="squared", n=60, p=4, seed=0, rho=0.3):
    """Correlated columns with means and scales of their own, and a target that depends on the first three."""
    rng = np.random.default_rng(seed)
    Z = np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))
    eta = Z[:, :3] @ np.array([1.0, -0.8, 0.5])[: min(p, 3)]
    y = {
        "squared": lambda: 2 + eta + 0.5 * rng.standard_normal(n),
        "logistic": lambda: (rng.random(n) < expit(eta)).astype(float),
        "poisson": lambda: rng.poisson(np.exp(0.5 + 0.6 * eta)).astype(float),
    }[family]()
    return Z * rng.uniform(0.5, 3, p) + rng.uniform(-1, 1, p), y


class Reference:
    """The objective in the user's units."""

    def __init__(self, X, y, **model):
        self.X, self.y = np.asarray(X, float), np.asarray(y, float)
        n, p = self.X.shape
        self.family = type(model.get("loss", rj.losses.Squared())).__name__
        weights = np.ones(n) if model.get("weights") is None else model["weights"]
        self.weights = weights / np.sum(weights)
        self.offset = 0 if model.get("offset") is None else model["offset"]
        self.intercept = model.get("intercept", True)
        deviation = np.sqrt(self.weights @ (self.X - self.weights @ self.X) ** 2)
        self.scale = np.where(model.get("standardize", True), deviation, 1)
        penalty = model.get("penalty", rj.penalties.Lasso())
        factors = np.ones(p) if penalty.factors is None else np.array(penalty.factors)
        lower, upper = model.get("bounds") or (-np.inf, np.inf)
        self.lower, self.upper = (np.where(np.isinf(factors), 0, side) for side in (lower, upper))
        factors = np.where(np.isinf(factors), 0, factors)
        self.l1 = factors * penalty.l1_ratio * self.scale
        self.l2 = factors * (1 - penalty.l1_ratio) * self.scale**2

    def loss(self, coef, b):
        return self.weights @ HALF_DEVIANCE[self.family](self.y, self.X @ np.asarray(coef) + float(b) + self.offset)

    def objective(self, coef, b, lam):
        coef = np.asarray(coef)
        return self.loss(coef, b) + float(lam) * (self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def gradient(self, coef, b):
        residual = self.weights * (MEAN[self.family](self.X @ np.asarray(coef) + float(b) + self.offset) - self.y)
        return residual @ self.X, residual.sum()

    def violation(self, coef, b, lam):
        """The largest distance from minus the gradient to the subdifferential, in the penalty's units."""
        coef, lam = np.asarray(coef), float(lam)
        assert np.all((coef >= self.lower) & (coef <= self.upper))
        gradient, head = self.gradient(coef, b)
        if self.intercept:
            gradient = gradient - head * (self.weights @ self.X)
        pull = -gradient - lam * self.l2 * coef
        least = np.where(coef == self.lower, -np.inf, lam * self.l1 * np.where(coef > 0, 1, -1))
        most = np.where(coef == self.upper, np.inf, lam * self.l1 * np.where(coef < 0, -1, 1))
        distance = np.abs(pull - np.clip(pull, least, most)) / np.where(self.scale > 0, self.scale, 1)
        return max(distance.max(), abs(head) * self.intercept)

    def minimum(self, lam):
        return self.objective(*self.minimiser(lam), lam)

    def minimiser(self, lam):
        """The coefficients and the intercept, by L-BFGS-B on the positive and negative parts of the coefficients."""
        p = self.X.shape[1]

        def value_and_gradient(z):
            coef = z[:p] - z[p:-1]
            gradient, head = self.gradient(coef, z[-1])
            gradient = gradient + lam * self.l2 * coef
            value = self.loss(coef, z[-1]) + lam * (self.l1 @ (z[:p] + z[p:-1]) + self.l2 @ coef**2 / 2)
            return value, np.concatenate([gradient + lam * self.l1, lam * self.l1 - gradient, [head]])

        lower, upper = np.broadcast_to(self.lower, p), np.broadcast_to(self.upper, p)
        box = [*zip(lower.clip(0), upper.clip(0), strict=True), *zip((-upper).clip(0), (-lower).clip(0), strict=True)]
        box.append((None, None) if self.intercept else (0, 0))
        options = {"ftol": 0, "gtol": 1e-12, "maxiter": 20_000, "maxfun": 40_000}
        with np.errstate(over="ignore", invalid="ignore"):
            z = minimize(value_and_gradient, np.zeros(2 * p + 1), jac=True, bounds=box, options=options).x
        return z[:p] - z[p:-1], z[-1]


def options(X, seed, names, family="squared", ratio=1.0):
    """Keywords that turn on the named options, with seeded values."""
    rng, (n, p) = np.random.default_rng(seed), X.shape
    factors = None
    if "factors" in names:
        factors = rng.uniform(0.5, 2, p)
        factors[1], factors[-1] = 0, np.inf
    model = {"loss": LOSSES[family], "penalty": rj.penalties.ElasticNet(ratio, factors=factors)}
    if "weights" in names:
        model["weights"] = rng.uniform(0.2, 3, n) * (np.arange(n) % 9 > 0)
    if "offset" in names:
        model["offset"] = 0.5 * rng.standard_normal(n)
    if "bounds" in names:
        lower, upper = rng.choice([-np.inf, -0.15, 0], p), rng.choice([np.inf, 0.2], p)
        lower[2] = 0.05
        model["bounds"] = lower, upper
    return model | {"intercept": "no intercept" not in names, "standardize": "raw" not in names}


OPTIONS = ("weights", "offset", "factors", "bounds", "no intercept", "raw")
