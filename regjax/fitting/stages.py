"""Running a route's stages in turn.

Each stage is one compiled function that extends a trail. Outside a trace, a stage runs only if the last one stopped
short, and a long one pauses now and then so that progress shows and Ctrl-C is heard. Under a trace every stage that
might be needed is there, and one with nothing to do is a loop of no rounds.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax import precision
from regjax.arguments import frozen, is_traced
from regjax.design.sharded import Sharded
from regjax.fitting.copies import spare_copies
from regjax.fitting.model import Task
from regjax.fitting.route import FEW_ROWS, Stage, route
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.objective.risk import GramRisk, Point, Risk, RowRisk
from regjax.objective.spectrum import Spectrum
from regjax.precision import compiled
from regjax.progress import Progress
from regjax.solvers.slots import Slots
from regjax.solvers.spectral import spectral_walk
from regjax.solvers.walk import Limits, Trail, first_state, walk
from regjax.solvers.working_set import first_promise, outgrown, screened_walk

ENTRIES_BETWEEN_PAUSES = 5e8
"""How many entries of X a stage reads between pauses: a few tenths of a second on a CPU."""
SPARSE_COST = 12
"""How many dense entries a step reads in the time that it takes over a sparse one."""


def solve(
    task: Task,
    setup: Setup,
    lams: Float[Array | np.ndarray, "L"],
    spectrum: Spectrum | None = None,
    start: Point | None = None,
    budget: int | None = None,
    until: int | None = None,
    slots: bool = False,
    few: bool = False,
) -> Trail:
    """The minimisers at descending strengths, with no derivatives attached.

    With a `budget`, the trail ends after the first strength that keeps more penalised columns than that. With
    `until` it ends after that many strengths. With `slots` its points may be left as `Slots`. `few` says that
    the support is likely to be small.
    """
    inputs = (task.sample, setup, lams, start, task.tol, task.max_steps, task.solver)
    traced = is_traced(inputs) and is_traced(inputs := frozen(inputs))
    sample, setup, lams, start, tol, max_steps, solver = inputs
    risk, trail, fuel = setup.shell.risk, None, _steps_between_pauses(sample, setup)
    task = dataclasses.replace(task, solver=solver, tol=tol, max_steps=max_steps)
    spare = functools.cache(lambda: spare_copies(sample, setup))
    for stage in route(task, isinstance(risk, GramRisk), spectrum, traced, few):
        if not stage.suits(trail):
            continue
        if stage.capacity is not None and len(lams) > 1:
            stage = dataclasses.replace(stage, spare=spare())
        if trail is None:
            stage = dataclasses.replace(stage, slotted=stage.capacity is not None and _on_host(sample, lams))
        else:
            trail = _with_room(trail, stage.capacity)
        limits = Limits(tol, stage.solver.max_steps if max_steps is None else max_steps, until or len(lams), budget)
        brief = stage.solver.curved and (len(lams) + 30 < 3 * fuel or stage.spectrum is not None)
        if traced or brief:
            extend = _extend if stage.capacity is None or len(sample.y) > FEW_ROWS else _extend_on_few_rows
            trail, _, done, _ = extend(sample, setup, stage, lams, start, trail, limits)
        else:
            begun, held, laid = _begin(sample, setup, stage, lams, start, trail)
            trail = begun if trail is None else trail
            share = 4 if stage.solver.provisional and not stage.capacity else 1  # its steps are several moves
            limits, paused = limits._replace(fuel=fuel // share + 1), True
            with Progress("fitting", len(lams)) as progress:
                while paused:
                    points, rest = trail.points, trail._replace(points=None)  # type: ignore[arg-type]
                    trail, held, done, paused = _resume(points, held, sample, setup, stage, lams, rest, limits, laid)
                    progress.report(int(jax.block_until_ready(trail.reached)))
        if not is_traced(done) and done:
            break
    assert trail is not None
    return trail if slots else _with_room(trail, None)


def _on_host(sample: Sample, lams: Any) -> bool:
    """Whether a path's points can be rearranged by NumPy, and are enough for that to pay."""
    return (
        len(lams) > 4 and precision.untransformed() and not (precision.accelerated() or isinstance(sample.X, Sharded))
    )


def _with_room(trail: Trail, capacity: int | None) -> Trail:
    """The trail with any `Slots` made ready for a stage of this capacity, or for all the columns."""
    points: Any = trail.points
    if not isinstance(points, Slots):
        return trail
    if capacity is None or capacity < points.index.shape[1]:
        return trail._replace(points=jax.device_put(points.take()))
    return trail._replace(points=points.widened(capacity))  # type: ignore[arg-type]


def _steps_between_pauses(sample: Sample, setup: Setup) -> int:
    risk, start, X = setup.shell.risk, setup.shell.start, sample.X
    entries = start.size * (len(risk.gram) if isinstance(risk, GramRisk) else len(sample.y))
    if X.sparse and isinstance(risk, RowRisk):
        entries = min(entries, SPARSE_COST * (X.entries + sum(X.shape)) * math.prod(start.shape[1:]))
    return int(ENTRIES_BETWEEN_PAUSES // (entries / (200 if precision.accelerated() else 1) + 50_000)) + 1


def _opened(setup: Setup, stage: Stage, start: Point | None, length: int) -> tuple[Trail, Point | None]:
    """A new trail, and the risk's gradient at its start if that is known."""
    null = setup.shell.start  # NaN if the input was bad, which must carry over to any other start
    trail = Trail.begin(null if start is None else start + 0 * null, length)
    if stage.slotted:
        trail = trail._replace(points=Slots.empty(null, length, stage.capacity))  # type: ignore[arg-type]
    return trail, setup.null_gradient if start is None else None


@compiled
def _begin(
    sample: Sample, setup: Setup, stage: Stage, lams: Float[Array, "L"], start: Point | None, trail: Trail | None
) -> tuple[Trail | None, tuple[Any], Risk | None]:
    """For a stage that pauses: a trail if there is none, the first state, and the risk if it is laid out anew."""
    problem, new = setup.problem(sample), trail is None
    trail, gradient = _opened(setup, stage, start, len(lams)) if trail is None else (trail, None)
    begun = trail if new else None
    if stage.capacity is not None:
        return begun, (first_promise(problem, lams, trail, gradient),), None
    copies = stage.solver.lays_out and isinstance(problem.risk, RowRisk) and problem.risk.design.copied
    laid = problem.risk.take() if copies else None
    return begun, (first_state(problem, stage.solver, lams, trail),), laid


@functools.partial(compiled, donate_argnames=("points", "held"))
def _resume(
    points: Array,
    held: Any,
    sample: Sample,
    setup: Setup,
    stage: Stage,
    lams: Array,
    rest: Trail,
    limits: Limits,
    laid: Risk | None,
) -> tuple[Any, ...]:
    """`extended` after a pause, writing over the trail's `points` and the `held` state, which can be as large as X."""
    return extended(sample, setup, stage, lams, None, rest._replace(points=points), limits, held, laid)


def extended(
    sample: Sample,
    setup: Setup,
    stage: Stage,
    lams: Float[Array, "L"],
    start: Point | None,
    trail: Trail | None,
    limits: Limits,
    held: tuple[Any] | None = None,
    laid: Risk | None = None,
) -> tuple[Trail, tuple[Any] | None, Array, Array | None]:
    """The longer trail, the state to go on from, whether the path is done, and whether this stage has only paused."""
    problem = setup.problem(sample)
    trail, gradient = _opened(setup, stage, start, len(lams)) if trail is None else (trail, None)
    state, stuck = None if held is None else held[0], jnp.zeros((), bool)
    if stage.spectrum is not None:
        trail = spectral_walk(problem, stage.solver, lams, trail, limits, stage.spectrum)
    elif stage.capacity is not None:
        state = first_promise(problem, lams, trail, gradient) if state is None else state
        trail, state = screened_walk(problem, stage.solver, lams, trail, limits, state, stage.capacity, stage.spare)
        stuck = outgrown(trail.x, state, stage.capacity)
    else:
        if stage.solver.lays_out:
            problem = dataclasses.replace(problem, risk=problem.risk.take() if laid is None else laid)
        trail, state = walk(problem, stage.solver, lams, trail, limits, state)
    done = (trail.reached == limits.until) | limits.over_budget(problem, trail)
    return (trail, None, done, None) if held is None else (trail, (state,), done, ~(done | stuck | trail.stalled))


_extend, _extend_on_few_rows = compiled(extended), compiled(extended, hoists=False)
