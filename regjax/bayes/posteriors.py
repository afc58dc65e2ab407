"""The posterior of the coefficients: exact for ridge regression, and Laplace's approximation for other models."""

import dataclasses
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, ScalarLike

from regjax.bayes.covariance import Covariance, dense_covariance, flat, ridge_covariance, unpriced_directions
from regjax.bayes.marginal import log_evidence, maximise, read_inference
from regjax.fitting.functions import path_of
from regjax.fitting.model import Keywords, read_strengths
from regjax.fitting.results import Fit
from regjax.fitting.shifting import read_rows
from regjax.fitting.target import read_weights
from regjax.objective.units import Units
from regjax.precision import compiled
from regjax.selection.folds import generator

if TYPE_CHECKING:
    import pandas as pd


class Interval(NamedTuple):
    lower: Float[Array, "..."]
    upper: Float[Array, "..."]


class Posterior(eqx.Module):
    """A Gaussian around `fit`, or Student's t if the noise was integrated out. Everything is in the user's units."""

    fit: Fit
    """The posterior mode, which for the squared loss is also the mean."""
    noise: float
    """The deviation of a row of weight 1, as given or as estimated."""
    dof: float
    """The degrees of freedom of the t distribution, or infinity for a Gaussian."""
    log_evidence: float
    """NaN unless the penalty is a ridge of positive strength."""
    _inverse: Covariance
    _units: Units

    @property
    def coef(self) -> Float[Array, "p"]:
        return self.fit.coef

    @property
    def intercept(self) -> Float[Array, ""]:
        return self.fit.intercept

    @property
    def lam(self) -> Float[Array, ""]:
        return self.fit.lam

    @property
    def sd(self) -> Float[Array, "p"]:
        """Each coefficient's posterior standard deviation."""
        return self._deviations(self._scales()[1:])

    @property
    def intercept_sd(self) -> Float[Array, ""]:
        return self._deviations(self._scales()[0])

    def interval(self, level: float = 0.95) -> Interval:
        """The central credible interval of each coefficient."""
        return self._around(self.coef, self._scales()[1:], level)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        offset: ArrayLike | None = None,
        kind: Literal["mean", "link", "observation"] = "mean",
        weights: ArrayLike | None = None,
    ) -> Interval:
        """A credible interval for each row's mean response or linear predictor.

        For the squared loss, "observation" adds the noise of a new row, whose weight is 1 or given in `weights`.
        """
        if kind not in ("mean", "link", "observation"):
            raise ValueError(f'kind must be "mean", "link" or "observation", but is {kind!r}')
        if kind == "observation" and not self.fit.loss.quadratic:
            raise ValueError('kind="observation" needs the squared loss. For others, simulate from `sample`')
        eta = self.fit.predict(X, offset, "link")
        rows = read_rows(self.fit.schema.columns.read(X), self.fit.schema.columns).columns().T
        variance = self._unit**2 * _row_variances(self._inverse, self._units, rows)
        if kind == "observation":
            variance += self.noise**2 / jnp.asarray(1.0 if weights is None else read_weights(weights, len(eta)))
        ends = self._around(eta, jnp.sqrt(variance), level)
        if kind == "link":
            return ends
        first, second = map(self.fit.loss.mean, ends)
        return Interval(jnp.minimum(first, second), jnp.maximum(first, second))

    def covariance(self) -> Float[Array, "1+p 1+p"]:
        """The covariance of the intercept, which comes first, and the coefficients. Nothing else is this large."""
        return _covariance(self._inverse, self._units) * self._deviations(self._unit) ** 2

    def sample(self, count: int, key: Any = None) -> tuple[Float[Array, "count p"], Float[Array, "count"]]:
        """Independent draws of the coefficients and the intercept. `key` is a JAX key or a seed."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"count must be a positive whole number, but is {count!r}")
        random = generator(key)
        spread = np.ones(count) if np.isinf(self.dof) else np.sqrt(self.dof / random.chisquare(self.dof, count))
        coef, intercept = _draw(self._inverse, self._units, jax.random.key(random.integers(2**31)), self._unit * spread)
        return self.coef + coef, self.intercept + intercept

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """The intercept and each coefficient by name, with its deviation and credible interval."""
        frame = self.fit.to_frame()
        scales = np.asarray(self._scales())[-len(frame) :]  # Cox has no row for an intercept
        lower, upper = self._around(frame["coef"].to_numpy(), scales, level)
        return frame.assign(sd=np.asarray(self._deviations(scales)), lower=lower, upper=upper)

    @property
    def _unit(self) -> float:
        return self.noise / float(self.fit.estimates.total_weight) ** 0.5

    def _scales(self) -> Float[Array, "1+p"]:
        return self._unit * _deviations(self._inverse, self._units)

    def _deviations(self, scales: Any) -> Any:
        if self.dof > 2:
            return scales / (1 - 2 / self.dof) ** 0.5
        return jnp.where(scales > 0, jnp.inf, 0)

    def _around(self, centre: Any, scale: Any, level: float) -> Interval:
        from scipy.stats import t

        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, but is {level!r}")
        reach = float(t.isf((1 - level) / 2, self.dof)) * scale
        return Interval(centre - reach, centre + reach)

    def __repr__(self) -> str:
        return (
            f"Posterior({type(self.fit.loss).__name__}, lam={self.lam:.4g}, {len(self.coef)} columns, "
            f"noise={self.noise:.4g}, log_evidence={self.log_evidence:.6g})"
        )


def posterior(
    X: Any, y: Any, lam: ScalarLike | None = None, *, noise: ScalarLike | None = None, **model: Unpack[Keywords]
) -> Posterior:
    """The posterior whose mode is `rj.fit(X, y, lam, **model)`, except that the penalty is `Ridge()` by default.

    The intercept and unpenalised columns have flat priors. A weight of 2 counts as two rows.

    Args:
        lam: By default, the strength that maximises the evidence.
        noise: The deviation σ of a row of weight 1. By default the squared loss integrates it out under the prior
            1/σ². Gamma, Tweedie and Huber need it, as the root of the dispersion. Other losses take it as 1.
    """
    inference = read_inference(X, y, noise, model, evidence=lam is None)
    task, setup, spectrum, noise = inference
    strength = maximise(inference).lam if lam is None else float(read_strengths("lam", lam, 0)[0])
    mode = inference.mode(strength)
    fit, x, evidence = path_of(task, mode)[0], np.asarray(mode.trail.points)[0], np.nan
    if spectrum is None:
        inverse, exists = dense_covariance(task.sample, setup, x, strength)
    else:
        local = (task.sample, task.model, setup, inference.spectrum_at(x, True), x, strength)
        inverse, exists = ridge_covariance(*local)
        evidence = float(log_evidence(*local, noise)) if strength else np.nan
    if not exists:
        raise ValueError(
            "the posterior is improper, because columns with a flat prior depend on each other. "
            "Use a lam and factors above 0, or drop the columns that are redundant"
        )
    dof = np.inf
    if noise is None:
        box, total = setup.shell.regulariser, float(setup.total_weight)
        if strength and spectrum is None:
            dof = total - unpriced_directions(setup, x)
        else:
            dof = total - np.sum(np.asarray(flat(setup) if strength else box.lower < box.upper))
        if not dof > 0:
            raise ValueError("noise must be given, since at lam=0 no rows are left to estimate it from")
        noise = (2 * total * float(fit.objective) / dof) ** 0.5
    units = setup.shell.units
    if task.model.loss.shift_invariant and not np.any(fit.intercept):  # it predicts from the columns as given
        units = dataclasses.replace(units, centre=-units.origin)
    return Posterior(fit, float(noise), float(dof), evidence, inverse, units)


def _working_rows(units: Units, X: Float[Array, "m p"]) -> Float[Array, "m 1+p"]:
    return jnp.pad((X - units.origin - units.centre) / units.scale, ((0, 0), (1, 0)), constant_values=1)


@compiled
def _row_variances(inverse: Covariance, units: Units, X: Float[Array, "m p"]) -> Float[Array, "m"]:
    return jnp.sum(inverse.root(_working_rows(units, X)) ** 2, axis=1)


@compiled
def _deviations(inverse: Covariance, units: Units) -> Float[Array, "1+p"]:
    intercept = _row_variances(inverse, units, jnp.zeros_like(units.scale)[None])
    return jnp.sqrt(jnp.concatenate([intercept, inverse.diagonal()[1:] / units.scale**2]))


@compiled
def _covariance(inverse: Covariance, units: Units) -> Float[Array, "1+p 1+p"]:
    coef = jnp.pad(jnp.diag(1 / units.scale), ((0, 0), (1, 0)))
    root = inverse.root(jnp.vstack([_working_rows(units, jnp.zeros_like(units.scale)[None]), coef]))
    return root @ root.T


@compiled
def _draw(inverse: Covariance, units: Units, key: Array, spread: Float[Array, "count"]) -> tuple[Array, Array]:
    coef, intercept = jax.vmap(units.split)(inverse.draw(key, len(spread)) * spread[:, None])
    return coef, intercept - units.level
