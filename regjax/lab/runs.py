"""`minimize`: one solver on one cost, with its trajectory."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree, ScalarLike

from regjax.alerts import ConvergenceWarning, warn
from regjax.arguments import as_floats, is_traced, require_finite
from regjax.lab.caching import Fixed, separate
from regjax.lab.cost import Cost
from regjax.lab.flat import outside_modules
from regjax.lab.flattened import Flattened
from regjax.lab.loop import Visit, iterate, iterate_in_full
from regjax.lab.passes import marked
from regjax.objective.certificate import DEFAULT_TOL
from regjax.objective.problem import Problem
from regjax.objective.risk import Point, RowRisk
from regjax.precision import compiled
from regjax.solvers.base import Solver
from regjax.solvers.step_sizes import count, not_negative
from regjax.solvers.verdicts import announce


class Run(eqx.Module):
    """Where a solver went. The records begin at x0, end at `x`, and repeat the last iterate after an early stop."""

    x: PyTree
    """The last finite iterate."""
    value: Float[Array, ""]
    steps: Int[Array, ""]
    """The steps that led to `x`."""
    converged: Bool[Array, ""]
    """Whether the optimality conditions hold at `x`."""
    diverged: Bool[Array, ""]
    """Whether the run went non-finite, or ended above its starting value and rising."""
    iterates: PyTree
    """Shaped like x0, with a leading axis over the records. None with `iterates=False`."""
    values: Float[Array, "records"]
    at: Int[Array, "records"]
    """The steps taken before each record."""
    passes: Float[Array, "records"]
    """The solver's passes over the data before each record."""
    recorded: PyTree
    """What `record` returned, with a leading axis over the records."""
    has_tol: bool = eqx.field(static=True)
    """Whether the run was asked to converge, and not only to take its steps."""

    def __repr__(self) -> str:
        if is_traced(self) or not eqx.is_array(self.value) or self.value.ndim:
            return f"Run(value={self.value!r})"
        status = "diverged" if self.diverged else "converged" if self.converged else "not converged"
        return f"Run({status}, steps={int(self.steps)}, value={float(self.value):.6g})"


def minimize(
    f: Callable[..., Any] | Problem,
    x0: PyTree,
    solver: Solver,
    steps: int = 1000,
    *,
    tol: ScalarLike | None = None,
    every: int | None = 1,
    iterates: bool = True,
    record: Callable[[PyTree], PyTree] | None = None,
    args: tuple[Any, ...] = (),
    rows: PyTree = None,
) -> Run:
    """Runs `solver` on `f` from `x0`, in one compiled loop. It works under `jit` and `vmap`.

    Args:
        f: A pure function f(x, *args) that returns one number, or an `rj.problem`.
        x0: Any pytree of numbers. In an equinox module the arrays of floats are the parameters. For a problem, None
            stands for `problem.start`.
        solver: One of `rj.solvers`, or your own `rj.Solver`.
        steps: How many steps to take, or with `tol` the most.
        tol: Stop once converged to this, and warn if that never happens. A function has converged when its gradient's
            norm is at most tol·min(1, its norm at x0), and a problem when `rj.fit` would say so. Without `tol` every
            step is taken, and `converged` is judged at 1e-5.
        every: Record x0, each iterate whose number is a multiple of this, and the last. None keeps only the two ends.
        iterates: Whether the records include the iterates themselves.
        record: A function of the iterate, whose results are stacked in `run.recorded`.
        args: More arguments for f. New arrays and floats here do not recompile.
        rows: An array with one entry per row, or a tuple of them. Then f(x, *row, *args) is the cost of one row, the
            objective is its mean, and a solver can draw mini-batches.

    >>> import regjax as rj
    >>> run = rj.minimize(lambda w: (w - 3) ** 2 + 1, 0.0, rj.solvers.GradientDescent(0.75), steps=3)
    >>> run.iterates.tolist(), bool(run.diverged)
    ([0.0, 4.5, 2.25, 3.375], False)
    """
    if not isinstance(solver, Solver):
        raise ValueError(
            f"solver must be an instance of rj.Solver, such as rj.solvers.LBFGS() or rj.solvers.Optax(optax.adam(0.1)),"
            f" but is {solver!r}"
        )
    if not callable(f):
        raise ValueError(f"f must be a function or an rj.problem, but is {f!r}")
    if not isinstance(args, tuple):
        raise ValueError(f"args must be a tuple, such as (lam,), but is a {type(args).__name__}")
    if record is not None and not callable(record):
        raise ValueError(f"record must be a function of the iterate, but is {record!r}. To record less, use every=")
    steps = count("steps", steps, 0)
    every = max(steps, 1) if every is None else min(count("every", every, 1), max(steps, 1))
    tol = None if tol is None else not_negative("tol", tol)
    x0, rows = (_read_point(f, x0, args, rows), None) if isinstance(f, Problem) else (_read_tree(x0), _read_rows(rows))
    plain = all(map(eqx.is_inexact_array, jax.tree.leaves(x0)))
    x, rest = (x0, None) if plain else eqx.partition(x0, eqx.is_inexact_array)

    run = _run(*separate((f, x, rest, solver, steps, tol, every, bool(iterates), record, args, rows)))
    if tol is not None:
        announce(run.converged)
    if not isinstance(run.values, jax.core.Tracer):
        _report(run, x, solver)
    if plain:
        return run
    stacked = eqx.combine(run.iterates, rest) if iterates else None
    return dataclasses.replace(run, x=eqx.combine(run.x, rest), iterates=stacked)


def _read_point(problem: Problem, x0: Any, args: tuple[Any, ...], rows: PyTree) -> Point:
    if args or rows is not None:
        raise ValueError("args and rows are for a function. A problem holds its own data")
    x = problem.start if x0 is None else as_floats("x0", x0)
    if x.shape != problem.start.shape:
        raise ValueError(
            f"x0 must have shape {problem.start.shape}, with the intercept first, but has shape {x.shape}."
            " problem.join(coef, intercept) makes one"
        )
    return x


def _read_tree(x0: PyTree) -> PyTree:
    """x0 with its numbers as arrays of floats. Unlike `variables`, it keeps an array's precision."""
    x = outside_modules(lambda leaf: leaf if eqx.is_inexact_array(leaf) else as_floats("x0", leaf), x0)
    parameters = [leaf for leaf in jax.tree.leaves(x) if eqx.is_inexact_array(leaf)]
    if not any(leaf.size for leaf in parameters) or any(leaf.dtype.kind == "c" for leaf in parameters):
        raise ValueError(f"x0 must hold at least one parameter, and only real ones, but is {x0!r}")
    return x


def _read_rows(rows: PyTree) -> tuple[PyTree, ...] | None:
    if rows is None:
        return None

    def read(part: Any) -> PyTree:
        table = isinstance(part, list) or (hasattr(part, "__array__") and not eqx.is_array(part))
        return np.asarray(part) if table else part

    rows = tuple(map(read, rows if isinstance(rows, tuple) else (rows,)))
    lengths = {len(column) if np.ndim(column) else 0 for column in jax.tree.leaves(rows)}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"rows must be arrays of one length that is not 0, but the lengths are {sorted(lengths)}")
    return rows


def _report(run: Run, x0: PyTree, solver: Solver) -> None:
    if not math.isfinite(np.asarray(run.values)[0]):
        for leaf in jax.tree.leaves(x0):
            require_finite("x0", leaf)
        raise ValueError("f must be finite at x0. Check the start, and the data for NaN")
    if run.has_tol and not run.converged:
        what = "diverged" if run.diverged else "had not converged"
        warn(f"{type(solver).__name__} {what} after {int(run.steps)} steps", ConvergenceWarning)


@compiled
def _run(numbers: list[Any], fixed: Fixed) -> Run:
    f, x, rest, solver, steps, tol, every, iterates, record, args, rows = fixed.join(numbers)
    x = jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), x)  # not weakly typed, so that a loop keeps its dtype
    problem: Cost | Problem
    if isinstance(f, Problem):
        problem, x = marked(f), f.regulariser.clip(x)
    else:
        problem = Cost(f, rows, args, x, rest).gauged()
    solver.check(problem.abilities)
    if isinstance(problem, Cost) and "elastic" in solver.needs:
        solver = Flattened(solver)

    def observe(x: PyTree) -> PyTree:
        return None if record is None else record(problem.whole(x) if isinstance(problem, Cost) else x)

    def note(visit: Visit) -> tuple[Visit, PyTree]:
        return visit if iterates else visit._replace(x=None), observe(visit.x)

    if tol is None and every == 1 and iterates:
        last, visits, sound, rising = iterate_in_full(problem, x, solver, steps)
        recorded = None if record is None else lax.map(observe, visits.x)
    else:
        last, (visits, recorded), sound, rising = iterate(problem, x, solver, steps, tol, every, note)
    converged = sound & _converged(problem, lax.stop_gradient(last.x), DEFAULT_TOL if tol is None else tol)
    diverged = ~sound | (rising & ~converged)  # at a minimum, rounding alone can make the value rise
    records = (visits.x, visits.value, visits.steps, visits.passes, recorded)
    return Run(last.x, last.value, last.steps, converged, diverged, *records, tol is not None)


def _converged(problem: Cost | Problem, x: PyTree, tol: ScalarLike) -> Bool[Array, ""]:
    if isinstance(problem, Cost):
        return problem.converged(x, tol)
    optimal = problem.optimal(x, tol)
    if isinstance(problem.risk, RowRisk) and problem.risk.loss.can_separate:
        # The gradient also fades where there is no minimum, and only the certificate can tell.
        return lax.cond(optimal, lambda: problem.certificate(x, tol).converged, lambda: optimal)
    return optimal
