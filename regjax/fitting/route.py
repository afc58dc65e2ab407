"""Choosing the algorithms from a problem's shape and penalty."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from regjax import precision
from regjax.arguments import frozen, is_traced
from regjax.design.base import SPARE_ENTRIES, Design
from regjax.design.compact import Compact
from regjax.fitting.model import Model, Task
from regjax.fitting.sizes import FEW, gram_serves, is_whole, roomy
from regjax.node import Node
from regjax.objective.spectrum import Spectrum
from regjax.penalties import ElasticNet
from regjax.penalties.folded import FoldedConcave
from regjax.solvers.base import Solver
from regjax.solvers.exact import Exact
from regjax.solvers.multipliers import Multipliers
from regjax.solvers.narrowed import LEAST_TOL, Narrowed
from regjax.solvers.nested import Nested
from regjax.solvers.newton import Newton
from regjax.solvers.orthant import Orthant
from regjax.solvers.sprint import Sprint
from regjax.solvers.walk import Trail
from regjax.solvers.working_set import crowded

SMALL_CAPACITY = 576
FIRST_CAPACITY = 1024
MAX_CAPACITY = 4096
FEW_ROWS = 512
FEW_COLUMNS = 300
NARROW_ENTRIES = 60_000
EXACT = Exact()
NEWTON, _NESTED, _SPRINT = Newton(reuse=True), Nested(Multipliers()), Sprint()


class Stage(Node):
    """A solver, on all the columns, on working sets of `capacity` columns, or in the basis of a `spectrum`."""

    solver: Solver
    capacity: int | None = dataclasses.field(default=None, metadata={"static": True})
    spectrum: Spectrum | None = None
    slotted: bool = dataclasses.field(default=False, metadata={"static": True})
    """Whether a trail that it begins keeps its points as `Slots`."""
    spare: Any = None
    """Which columns its working sets can do without."""

    def suits(self, trail: Trail | None) -> bool:
        """Whether it might get further than the stages that left this trail."""
        if trail is None or is_traced(trail):
            return True
        outgrown = self.capacity is not None and crowded(np.asarray(trail.x), self.capacity)
        return not outgrown and not (self.solver.provisional and trail.stalled)


def route(task: Task, gram: bool, spectrum: Spectrum | None, traced: bool, few: bool = False) -> Iterator[Stage]:
    """The stages for a task, whose rows a `gram` matrix may replace. Each takes over where the one before stops short.

    First comes a solver that is likely to be quickest, but may give up. Then a second-order one, which no conditioning
    defeats, for as long as the support fits in a matrix. Last comes one that needs no matrix.
    """
    model, solver, X = task.model, task.solver, task.sample.X
    if solver is not None and not isinstance(solver, Newton):
        yield Stage(solver)
        return
    sure = solver or (NEWTON if model.kinked else _NESTED)
    n, columns, outputs = X.shape[0], X.shape[1] + 1, math.prod(model.loss.outputs(task.sample.y))
    whole = is_whole(n, columns, outputs)
    if spectrum is not None:
        yield Stage(solver or NEWTON, spectrum=spectrum)

    def narrowed(solver: Solver, width: int) -> Solver:
        spared = isinstance(X, Compact) and n * width > SPARE_ENTRIES  # a copy would spend what that saves
        pays = n * width >= NARROW_ENTRIES and not (gram or traced or spared) and _can_narrow(task)
        return Narrowed(solver) if pays else solver

    def widening(solver: Solver, first: int, most: int) -> Iterator[Stage]:
        capacity = first
        while model.screens and not whole and capacity < columns and capacity <= most:
            yield Stage(solver if solver.curved else narrowed(solver, capacity), capacity)
            capacity = most + 1 if traced else 2 * capacity

    # Once about three quarters of the rows have a column each, two classes are separated and few more enter.
    separates = model.loss.classifies and outputs == 1 and not traced
    first = min(roomy(3 * n // 4 if separates else n), FIRST_CAPACITY // outputs)
    if not traced and 2 * first * outputs <= SMALL_CAPACITY and _is_mostly_ridge(model):
        first *= 2  # the support may outnumber the rows, and a second size costs a compilation
    if few and (whole or first > 2 * FEW):
        yield Stage(EXACT if is_exact(task) else sure, FEW)
    if solver is None and (quick := _first_order(task, whole, outputs, gram)) is not None:
        yield from widening(quick, _ample(X, separates), columns // 2)
        if whole or not (traced and model.screens):
            yield Stage(narrowed(quick, columns))
    elif solver is None and whole and narrowed(sure, columns) is not sure:
        yield Stage(Narrowed(sure))
    elif is_exact(task) and outputs == 1 and not traced:
        yield from widening(EXACT, first, MAX_CAPACITY) if not whole else [Stage(EXACT)]
    yield from widening(sure, first, MAX_CAPACITY // outputs)
    # The lasso keeps at most n columns, unless some of them rest on bounds.
    lasso = model.lasso and not (model.bounded or outputs > 1)
    if traced and lasso and not whole and first == roomy(n):
        return
    # A support that has outgrown every smaller working set is nearly all the columns anyway.
    if whole or columns * outputs <= (FIRST_CAPACITY if traced or model.ridge else MAX_CAPACITY):
        yield Stage(sure)
        return
    from regjax.solvers.fista import FISTA

    if not traced:
        yield from widening(_SPRINT, first, columns // 2)
        yield Stage(narrowed(_SPRINT, columns))
    yield Stage(FISTA(restart=True, precondition=True))


def _ample(X: Design, separates: bool) -> int:
    """A first-order solver's first capacity. Spare columns cost it little, and a second size costs a compilation."""
    n, p = X.shape
    if X.sparse:  # this leaves room for a lasso that interpolates the rows
        return min(roomy(int(n * (0.85 if separates else 0.92))), max(MAX_CAPACITY, p // 16))
    return min(roomy(n), MAX_CAPACITY if precision.accelerated() else FIRST_CAPACITY)


def _is_mostly_ridge(model: Model) -> bool:
    return isinstance(model.penalty, ElasticNet) and bool(frozen(model.penalty.l1_ratio) <= 0.5)


def is_usual(task: Task) -> bool:
    """Whether the caller has no say in the steps."""
    return task.solver is None and task.max_steps is None and task.init is None


def is_exact(task: Task) -> bool:
    """Whether it is a usual lasso on the squared loss."""
    return is_usual(task) and task.model.loss.quadratic and task.model.lasso


def _can_narrow(task: Task) -> bool:
    """Whether passes in float32 can serve: for a dense X in a CPU's memory, at a tolerance that they can certify."""
    usual = task.tol >= LEAST_TOL and task.max_steps is None and task.model.free == 1
    X = task.sample.X
    return usual and X.factorised and not X.sparse and precision.epsilon() < 1e-10 and not precision.accelerated()


def _first_order(task: Task, whole: bool, outputs: int, gram: bool) -> Solver | None:
    """The first-order solver to try first, if any."""
    model, X = task.model, task.sample.X
    folded = isinstance(model.penalty, FoldedConcave)
    if precision.accelerated():  # which stationary point a folded penalty finds depends on the order of the strengths
        return Sprint(stride=20, lanes=1 if folded else 100)
    convex = model.kinked and not folded
    if X.sparse and not whole and X.shape[0] > FEW_ROWS:
        # A pass over a sparse support costs far less than a pivot. Past MAX_CAPACITY there is no one to give up to.
        patience = 1000 if min(X.shape) < MAX_CAPACITY else 20_000
        return Orthant(task.tol, patience, patience) if convex else Sprint(patience)
    if not convex:
        return Nested(_SPRINT) if whole and not model.loss.quadratic else _SPRINT
    if X.sparse and whole and not gram and X.shape[1] > FEW_COLUMNS:
        # Newton's method makes a few passes for each strength, and several over its Hessian.
        return Orthant(task.tol, 100, 4 + 4 * X.shape[1] ** 2 // (X.entries + 3 * X.shape[0]))
    return Orthant(task.tol) if model.screens and not whole and outputs > 1 else None


def has_zero(lams: Any) -> bool:
    """Whether a grid is known to hold the strength 0."""
    return isinstance(lams, np.ndarray) and not lams.all()


def uses_gram(task: Task, lams: Any) -> bool:
    """Whether to replace the rows by their cross products. At lam = 0 that would lose half the digits."""
    needs_rows = has_zero(lams) or (task.solver is not None and "rows" in task.solver.needs)
    return not needs_rows and gram_serves(task.model.loss, task.sample.X.shape, task.sample.y.shape)
