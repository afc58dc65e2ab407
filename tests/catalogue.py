"""Every loss and penalty, each with data that suits it and its definition in plain NumPy."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import expit, softmax, xlogy

import regjax as rj
from regjax import losses, penalties

N, P, K = 60, 6, 3
LAMS = np.array([0.1, 3, 0.3, 0.01, 0.03])
GROUPS = np.array([2, 0, 2, 1, 0, 2])
FACTORS = np.array([1, 0.5, 1, 2, 0.5, 1])
RANKS = np.linspace(2, 0.5, P)
DIFFERENCES = np.diff(np.eye(P), axis=0)


def partial_likelihood(y, eta, weights, efron=True):
    total = 0
    for time in np.unique(y[(y[:, 1] > 0) & (weights > 0), 0]):
        dying, at_risk = (y[:, 0] == time) & (y[:, 1] > 0) & (weights > 0), (y[:, 0] >= time) & (weights > 0)
        left = 1 - efron * np.arange(dying.sum()) / dying.sum()
        through, tied = (weights[rows] @ np.exp(eta[rows]) for rows in (at_risk, dying))
        ratios = (through - (1 - left) * tied) / (left * weights[dying].sum())
        total += weights[dying].mean() * np.log(ratios).sum() - weights[dying] @ eta[dying]
    return total


def by_row(value):
    return lambda y, eta, weights: np.sum(weights @ value(y, eta))


def huber(y, eta, delta=0.8):
    size = (y - eta) * np.sign((y - eta).real)
    return np.where(size.real < delta, size**2 / 2, delta * (size - delta / 2))


def multinomial(y, eta):
    return np.log(np.exp(eta).sum(axis=1)) - eta[np.arange(len(y)), y.astype(int)]


def survival(random, eta):
    return np.column_stack([np.ceil(8 * random.exponential(np.exp(-eta))), random.random(len(eta)) < 0.75])


class KnownLoss(NamedTuple):
    loss: rj.Loss
    total: Callable
    """Of (y, eta, weights). It takes a complex eta, which gives its gradient to every digit."""
    draw: Callable
    outputs: tuple = ()


SQUARE = by_row(lambda y, eta: (y - eta) ** 2 / 2)
LOSSES = {
    "Squared": KnownLoss(losses.Squared(), SQUARE, lambda random, eta: random.normal(2 + eta)),
    "Logistic": KnownLoss(
        losses.Logistic(),
        by_row(lambda y, eta: np.log(1 + np.exp(eta)) - y * eta),
        lambda random, eta: random.binomial(1, expit(eta)),
    ),
    "Poisson": KnownLoss(
        losses.Poisson(),
        by_row(lambda y, eta: np.exp(eta) - y * eta + xlogy(y, y) - y),
        lambda random, eta: random.poisson(np.exp(0.5 + eta / 2)),
    ),
    "Gamma": KnownLoss(
        losses.Gamma(),
        by_row(lambda y, eta: y * np.exp(-eta) + eta - np.log(y) - 1),
        lambda random, eta: random.gamma(3, np.exp(eta / 2)),
    ),
    "Tweedie": KnownLoss(
        losses.Tweedie(1.5),
        by_row(lambda y, eta: 2 * (y**0.5 - np.exp(eta / 2)) ** 2 * np.exp(-eta / 2)),
        lambda random, eta: random.gamma(random.poisson(2 * np.exp(eta / 3))),
    ),
    "Huber": KnownLoss(losses.Huber(0.8), by_row(huber), lambda random, eta: eta + random.standard_t(3, len(eta))),
    "Custom": KnownLoss(
        losses.Custom(lambda y, eta: jnp.sqrt(1 + (y - eta) ** 2) - 1),
        by_row(lambda y, eta: np.sqrt(1 + (y - eta) ** 2) - 1),
        lambda random, eta: eta + random.standard_t(3, len(eta)),
    ),
    "Cox": KnownLoss(losses.Cox(), partial_likelihood, survival),
    "Multinomial": KnownLoss(
        losses.Multinomial(K),
        by_row(multinomial),
        lambda random, eta: random.multinomial(1, softmax(eta, axis=1)).argmax(axis=1),
        (K,),
    ),
    "several targets": KnownLoss(losses.Squared(), SQUARE, lambda random, eta: random.normal(2 + eta), (K,)),
}


class PseudoHuber(rj.Penalty):
    def value(self, coef, lam):
        return lam * jnp.sum(jnp.sqrt(1 + 4 * coef**2) - 1)


class Berhu(rj.Penalty):
    """The lasso up to 0.5, and a ridge beyond."""

    def value(self, coef, lam):
        return lam * jnp.sum(jnp.where(jnp.abs(coef) < 0.5, jnp.abs(coef), coef**2 + 0.25))

    def prox(self, coef, lam, step):
        near = penalties.soft_threshold(coef, lam * step)
        return jnp.where(jnp.abs(near) < 0.5, near, coef / (1 + 2 * lam * step))


class KnownPenalty(NamedTuple):
    """The definitions take coefficients of shape (p, outputs)."""

    make: Callable
    """The penalty for the columns in a given order."""
    value: Callable
    violation: Callable
    """Of (coef, minus the loss's gradient, lam): 0 just where the optimality conditions hold."""
    convex: bool = True


def separable(make, value, slope, factors=FACTORS, convex=True):
    """A penalty on each coefficient's size, with this value and slope at (size, rate)."""

    def violation(coef, pull, lam):
        rate = slope(np.abs(coef), lam * factors[:, None])
        return np.where(coef == 0, np.abs(pull) - rate, np.abs(pull - rate * np.sign(coef))).max()

    return KnownPenalty(make, lambda coef, lam: value(np.abs(coef), lam * factors[:, None]).sum(), violation, convex)


def elastic(make, ratio):
    return separable(
        make,
        lambda size, rate: rate * (ratio * size + (1 - ratio) * size**2 / 2),
        lambda size, rate: rate * (ratio + (1 - ratio) * size),
    )


def folded(kind, start, gamma):
    """The slope is the rate up to start·rate, and falls in a straight line to 0 at gamma·rate."""

    def value(size, rate):
        size = np.minimum(size, gamma * rate)
        return rate * size - np.maximum(size - start * rate, 0) ** 2 / (2 * (gamma - start))

    def slope(size, rate):
        return np.clip((gamma * rate - size) / (gamma - start), 0, rate)

    return separable(lambda order: kind(gamma, factors=FACTORS[order]), value, slope, convex=False)


def norm(make, size, overshoot):
    """A pull is a subgradient of lam·size if it lies in the dual ball, and does that much work on coef."""

    def violation(coef, pull, lam):
        return max(overshoot(pull, lam), abs(lam * size(coef) - np.sum(pull * coef)) / (size(coef) or 1))

    return KnownPenalty(make, lambda coef, lam: lam * size(coef), violation)


def grouped(make, ratio):
    groups = [(g == GROUPS, FACTORS[g == GROUPS][0], (1 - ratio) * np.sum(g == GROUPS) ** 0.5) for g in set(GROUPS)]
    return norm(
        make,
        lambda w: sum(f * (ratio * np.abs(w[g]).sum() + root * np.linalg.norm(w[g])) for g, f, root in groups),
        lambda pull, lam: max(
            np.linalg.norm(np.maximum(np.abs(pull[g]) - lam * f * ratio, 0)) - lam * f * root for g, f, root in groups
        ),
    )


def ranked(values):
    return -np.sort(-np.abs(values), axis=0)


# Those that share a solver stand together, so that every fourth of them takes in different solvers.
PENALTIES = {
    "Lasso": elastic(lambda order: penalties.Lasso(factors=FACTORS[order]), 1),
    "ElasticNet": elastic(lambda order: penalties.ElasticNet(0.4, factors=FACTORS[order]), 0.4),
    "MCP": folded(penalties.MCP, 0, 8.0),
    "SCAD": folded(penalties.SCAD, 1, 9.0),
    "GroupLasso": grouped(lambda order: penalties.GroupLasso(GROUPS[order], factors=FACTORS[order]), 0),
    "SparseGroupLasso": grouped(
        lambda order: penalties.SparseGroupLasso(GROUPS[order], 0.6, factors=FACTORS[order]), 0.6
    ),
    "SLOPE": norm(
        lambda _: penalties.SLOPE(RANKS),
        lambda coef: np.sum(RANKS @ ranked(coef)),
        lambda pull, lam: np.cumsum(ranked(pull) - lam * RANKS[:, None], axis=0).max(),
    ),
    "your own, with a prox": separable(
        lambda _: Berhu(),
        lambda size, rate: rate * np.where(size < 0.5, size, size**2 + 0.25),
        lambda size, rate: rate * np.maximum(1, 2 * size),
        np.ones(P),
    ),
    "Tikhonov": KnownPenalty(
        lambda order: penalties.Tikhonov(DIFFERENCES[:, order]),
        lambda coef, lam: lam * np.sum(np.diff(coef, axis=0) ** 2) / 2,
        lambda coef, pull, lam: np.abs(pull - lam * DIFFERENCES.T @ DIFFERENCES @ coef).max(),
    ),
    "your own, smooth": separable(
        lambda _: PseudoHuber(),
        lambda size, rate: rate * (np.sqrt(1 + 4 * size**2) - 1),
        lambda size, rate: rate * 4 * size / np.sqrt(1 + 4 * size**2),
        np.ones(P),
    ),
    "Ridge": elastic(lambda order: penalties.Ridge(factors=FACTORS[order]), 0),
}


class Case:
    """A loss and a penalty on seeded data, with weights, an offset, and columns in units of their own."""

    def __init__(self, loss, penalty, seed=0, n=N):
        self.names, self.loss, self.penalty = (loss, penalty), LOSSES[loss], PENALTIES[penalty]
        random, outputs = np.random.default_rng(seed), self.loss.outputs
        Z = random.normal(size=(n, P)) + 0.5 * random.normal(size=(n, 1))
        coef = np.array([[0.9, 0, -0.7, 0, 0, 0.3], [-0.6, 0, 0, 0, 0.5, 0], [0, 0, 0.7, 0, 0, -0.4]]).T
        self.X = Z * random.uniform(0.5, 3, P) + random.uniform(-1, 1, P)
        self.y = self.loss.draw(random, Z @ (coef if outputs else coef[:, 0])).astype(float)
        self.weights, self.offset = 1.0 + np.arange(n) % 4, 0.2 * random.normal(size=(n, *outputs))
        self.plain = {"loss": self.loss.loss, "penalty": self.penalty.make(slice(None))}
        self.model = self.plain | {"weights": self.weights, "offset": self.offset, "tol": 1e-10}

    @property
    def scale(self):
        return np.sqrt(np.diag(np.cov(self.X.T, aweights=self.weights, ddof=0)))[:, None]

    def risk(self, coef, intercept):
        return self.loss.total(self.y, self.X @ coef + intercept + self.offset, self.weights / self.weights.sum())

    def objective(self, fit):
        coef, intercept = np.asarray(fit.coef), np.asarray(fit.intercept)
        return self.risk(coef, intercept) + self.penalty.value(coef.reshape(P, -1) * self.scale, float(fit.lam))

    def violation(self, fit):
        """How far the optimality conditions are from holding, relative to the strength."""
        x = np.concatenate([np.asarray(fit.intercept)[None], fit.coef])
        probes = x + 1e-30j * np.eye(x.size).reshape(-1, *x.shape)
        pull = -1e30 * np.array([self.risk(probe[1:], probe[0]).imag for probe in probes]).reshape(1 + P, -1)
        inner = self.penalty.violation(x[1:].reshape(P, -1) * self.scale, pull[1:] / self.scale, float(fit.lam))
        return max(inner, np.abs(pull[0]).max()) / float(fit.lam)
