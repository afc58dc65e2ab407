"""The evidence: the likelihood of a strength, with the coefficients integrated out."""

import dataclasses
from typing import Any, NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import ArrayLike, Float, ScalarLike

from regjax.alerts import ConvergenceWarning, warn
from regjax.arguments import require
from regjax.bayes.covariance import flat, is_spectral, spectrum_at
from regjax.bayes.priors import noise_of
from regjax.fitting.eager import require_concrete
from regjax.fitting.factorising import diagonalises, has_spectrum
from regjax.fitting.grid import default_grid
from regjax.fitting.model import Keywords, Model, Task, read_strengths, read_task
from regjax.fitting.report import warn_unconverged
from regjax.fitting.run import Solved
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup, set_up
from regjax.fitting.stages import solve
from regjax.objective.risk import Point, Scalar
from regjax.objective.spectrum import Spectrum
from regjax.penalties import Ridge
from regjax.precision import compiled, epsilon
from regjax.progress import Progress

PER_DECADE = 3
_ADVICE = "Intervals at its lam will be too narrow. Give the noise, or choose lam from a prior or by cross-validation."


@dataclasses.dataclass(frozen=True)
class Evidence:
    """The log evidence at each strength tried, and the strength `lam` at which it is greatest."""

    lams: Float[np.ndarray, "L"]
    log_evidence: Float[np.ndarray, "L"]

    @property
    def lam(self) -> float:
        return float(self.lams[np.nanargmax(self.log_evidence)])

    def __repr__(self) -> str:
        return (
            f"Evidence({len(self.lams)} strengths, greatest at lam={self.lam:.4g}: {np.nanmax(self.log_evidence):.6g})"
        )


class Inference(NamedTuple):
    """A checked call, set up on its rows. `noise` is None if it is to be integrated out."""

    task: Task
    setup: Setup
    spectrum: Spectrum | None
    noise: Any

    def mode(self, lam: float) -> Solved:
        lams: Any = np.array([lam], float)
        spectrum = self.spectrum if diagonalises(self.task, lams) else None
        return Solved(self.setup, lams, solve(self.task, self.setup, lams, spectrum), spectrum, None)

    def spectrum_at(self, x: Point, precise: bool) -> Spectrum:
        if self.task.model.loss.quadratic and self.spectrum is not None:
            return self.spectrum
        return spectrum_at(self.task.sample, self.task.model, self.setup, x, precise)


def evidence(
    X: Any, y: Any, lams: ArrayLike | None = None, *, noise: ScalarLike | None = None, **model: Unpack[Keywords]
) -> Evidence:
    """The log evidence of a ridge model at `lams` or, by default, along a search that ends at its maximum.

    It is exact for the squared loss, and Laplace's approximation for others. `noise` is as in `posterior`.
    """
    inference = read_inference(X, y, noise, model, evidence=True)
    if lams is None:
        return maximise(inference)
    grid = read_strengths("lams", lams, 1)
    require("lams", grid, grid > 0, "be positive, because a flat prior has no evidence")
    values = []
    with Progress("evidence", len(grid)) as progress:
        for lam in grid:
            values.append(_evidence_at(inference, lam))
            progress.report(len(values))
    return Evidence(grid, np.array(values))


def read_inference(X: Any, y: Any, noise: ScalarLike | None, keywords: Keywords, evidence: bool) -> Inference:
    task = read_task(X, y, {"penalty": Ridge(), **keywords})
    sample, model = task.sample, task.model
    require_concrete("a posterior or the evidence", task, noise)
    if not model.penalty.smooth or model.bounded:
        raise ValueError(
            "penalty must be smooth, such as Ridge(), and bounds must be None: at a kink or a bound the posterior is "
            f"far from Gaussian, and needs a sampler. The penalty is {type(model.penalty).__name__}"
        )
    if model.loss.outputs(sample.y):
        raise ValueError(f"loss must have one output for a posterior, and {type(model.loss).__name__} has several here")
    if not has_spectrum(sample.X):
        raise ValueError("X is too wide for a posterior unless it is dense. Pass it as an array, or use fewer columns")
    if evidence and not is_spectral(model):
        raise ValueError(
            "penalty must be Ridge, and the loss a sum over rows, for the evidence, but they are "
            f"{type(model.penalty).__name__} and {type(model.loss).__name__}. Give posterior a lam"
        )
    setup = set_up(sample, model, False)
    if noise is None and model.loss.quadratic:
        if not (total := float(setup.total_weight)) > np.sum(flat(setup)):
            raise ValueError(
                f"noise must be given, since {total:g} rows leave none to estimate it from. Weights count rows here, "
                "so scale weights that are only relative to add up to the number of rows"
            )
    else:
        noise = noise_of(model.loss, noise)
    spectrum = spectrum_at(sample, model, setup, setup.shell.start, True) if is_spectral(model) else None
    return Inference(task, setup, spectrum, noise)


def maximise(inference: Inference) -> Evidence:
    """A coarse scan, since the evidence can have several peaks, and then Brent's method around the highest."""
    from scipy.optimize import minimize_scalar

    top, bottom = np.log10(np.asarray(default_grid(inference.task, inference.setup, inference.spectrum))[[0, -1]])
    exponents = np.arange(top + 1, bottom + np.log10(epsilon()) * 0.75, -1 / PER_DECADE)
    tried: dict[float, float] = {}
    with Progress("evidence", np.sum(exponents >= bottom) + 12) as progress:

        def loss(exponent: float) -> float:
            tried[exponent] = _evidence_at(inference, 10**exponent)
            progress.report(len(tried))
            return -tried[exponent]

        best = 0
        for i, exponent in enumerate(exponents):
            best = i if loss(exponent) < -tried[exponents[best]] else best
            if exponent < bottom and best < i:  # precise data want less than the usual grid's least strength
                break
        if best > 0:
            bounds = exponents[min(best + 1, i)], exponents[best - 1]
            minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-6})
    if best == 0:
        warn(f"The evidence keeps rising with lam, because it finds no signal in X. {_ADVICE}", ConvergenceWarning)
    elif tried[exponents[i]] > tried[exponents[best]] - 1e-6 and exponents[best] < bottom:
        warn(f"The evidence keeps rising as lam falls, because X fits every row. {_ADVICE}", ConvergenceWarning)
    order = sorted(tried, reverse=True)
    return Evidence(10 ** np.array(order), np.array([tried[exponent] for exponent in order]))


def _evidence_at(inference: Inference, lam: float) -> float:
    task, setup, _, noise = inference
    trail = inference.mode(lam).trail
    warn_unconverged(lam, trail.optimal)
    x = np.asarray(trail.points)[0]
    return float(log_evidence(task.sample, task.model, setup, inference.spectrum_at(x, False), x, lam, noise))


@compiled
def log_evidence(
    sample: Sample, model: Model, setup: Setup, spectrum: Spectrum, x: Point, lam: Scalar, noise: Scalar | None
) -> Scalar:
    """The height of the posterior at its mode x, times its volume. A flat prior has density 1 in the user's units."""
    problem, total, free = setup.problem(sample, lam), setup.total_weight, flat(setup)
    misfit, count = jnp.maximum(total * problem.value(x), jnp.finfo(x.dtype).tiny), jnp.sum(free)
    values = spectrum.values
    volume = jnp.where(spectrum.charged, jnp.log1p(values / lam), jnp.log(jnp.where(values > 0, total * values, 1)))
    units = jnp.where(free, jnp.log(problem.gauge.size * jnp.pad(problem.units.scale, (1, 0), constant_values=1)), 0)
    occam = -jnp.sum(volume) / 2 - jnp.sum(units)
    if noise is None:
        half = (total - count) / 2
        return occam + gammaln(half) - half * jnp.log(2 * jnp.pi * misfit)
    return occam - misfit / noise**2 + (count - total * model.loss.quadratic) / 2 * jnp.log(2 * jnp.pi * noise**2)
