"""λmax, and the grid of strengths that a path takes by default."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced
from regjax.fitting.factorising import has_spectrum, spectrum_of
from regjax.fitting.model import Task
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.fitting.stages import solve
from regjax.objective.implicit import as_minimiser
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point, Scalar
from regjax.objective.spectrum import Spectrum
from regjax.precision import compiled

LENGTH = 100


def null_model(task: Task, setup: Setup, length: int = LENGTH) -> Point:
    """The best fit of the unpenalised columns alone. It shares its compilation with a path of this `length`."""
    if task.model.free == 1:
        return setup.shell.start
    exact = dataclasses.replace(task, solver=None, tol=1e-10, max_steps=None)
    return solve(exact, _with_penalised_at_rest(setup), np.ones(length), until=1).x


def largest_strength(task: Task, setup: Setup, null: Point | None = None) -> Scalar:
    """The least strength at which every penalised coefficient rests at zero, or at its bound nearest to zero."""
    return _largest_strength(task.sample, setup, *_at_rest(task, setup, null))


def _at_rest(task: Task, setup: Setup, null: Point | None) -> tuple[Point | None, int]:
    """The null model, unless it is the set-up's start, and how many of its columns need derivatives."""
    free, traced = task.model.free, is_traced(setup)
    if null is None and (free > 1 or traced):
        null = null_model(task, setup)
    return null, free * traced


def default_grid(task: Task, setup: Setup, spectrum: Spectrum | None, null: Point | None = None) -> Float[Array, "L"]:
    """From λmax down to 10⁻⁴ of it, or 10⁻² with more columns than rows. A smooth penalty's spans the spectrum."""
    n = task.sample.X.shape[0]
    if task.model.penalty.smooth and not has_spectrum(task.sample.X):
        return _spanning_grid(_even_spectrum(setup, n))
    if task.model.penalty.smooth:
        return _spanning_grid(spectrum or spectrum_of(task.sample, task.model, setup, False))
    return grid_below(task.sample, setup, *_at_rest(task, setup, null))


@compiled
def _with_penalised_at_rest(setup: Setup) -> Setup:
    penalty, start = setup.shell.regulariser, setup.shell.start
    rest = penalty.clip(jnp.zeros_like(start))
    box = {side: jnp.where(penalty.penalised, rest, getattr(penalty, side)) for side in ("lower", "upper")}
    return setup.under(dataclasses.replace(penalty, **box))


@functools.partial(compiled, static_argnames="differentiated")
def _largest_strength(sample: Sample, setup: Setup, null: Point | None, differentiated: int) -> Scalar:
    problem = setup.problem(sample)
    if null is None:
        null, gradient = problem.start, setup.null_gradient
    else:
        if differentiated:
            null = as_minimiser(_with_penalised_at_rest(setup).problem(sample), null, capacity=differentiated)
        gradient = problem.risk.value_and_grad(null)[1]
    return problem.regulariser.lam_max(null, jnp.where(jnp.abs(gradient) <= problem.gauge.floor(null), 0, gradient))


@functools.partial(compiled, static_argnames="differentiated")
def grid_below(sample: Sample, setup: Setup, null: Point | None, differentiated: int) -> Float[Array, "L"]:
    """The default grid of a penalty that has a λmax."""
    top, (n, p) = _largest_strength(sample, setup, null, differentiated), sample.X.shape
    return jnp.where(top == 0, 1, top) * np.geomspace(1, 1e-2 if p > n else 1e-4, LENGTH)


@compiled
def _even_spectrum(setup: Setup, n: int) -> Spectrum:
    """For an X that cannot be factorised: equal eigenvalues, with the sum that the true ones have."""
    box, gauge = setup.shell.regulariser, setup.shell.gauge
    metric = box.l2 if isinstance(box, Elastic) else box.penalised * gauge.size**2
    ratios = jnp.where((box.lower < box.upper) & (metric > 0), gauge.curvature * gauge.size**2 / metric, 0)
    ratios = ratios.reshape(len(ratios), -1)[:, 0]
    rank = jnp.minimum(jnp.sum(ratios > 0), n)
    return Spectrum(
        jnp.zeros((0, len(ratios))), jnp.full_like(ratios, ratios.sum() / rank), jnp.arange(len(ratios)) < rank
    )


@compiled
def _spanning_grid(spectrum: Spectrum) -> Float[Array, "L"]:
    """From about 0.01 effective parameters to about 99% of them all.

    The ends are whole powers of ten, so the grid does not move with small changes of the data.
    """
    values = jax.lax.stop_gradient(spectrum.values)
    counted = spectrum.charged & (values > 0)
    mean_inverse = jnp.sum(jnp.where(counted, 1 / values, 0)) / jnp.sum(counted)
    ends = jnp.stack([100 * jnp.sum(jnp.where(counted, values, 0)), 0.01 / mean_inverse])
    top, bottom = jnp.round(jnp.log10(jnp.where(jnp.any(counted), ends, jnp.array([1, 1e-4]))))
    return 10 ** jnp.linspace(top, bottom, LENGTH)
