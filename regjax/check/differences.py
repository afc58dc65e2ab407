"""Finite differences that choose their own step, and so can referee derivatives in any units."""

import dataclasses
import itertools

import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.lab.flat import Flat
from regjax.precision import compiled, epsilon

RATIO = 3.0
"""Between one step and the next. Powers of two would repeat the same rounding error, which then looks like a limit."""
RUNGS = 30


@dataclasses.dataclass(frozen=True)
class Ladder:
    """One derivative estimated at ever smaller steps."""

    estimates: Float[np.ndarray, "rungs"]
    rounding: Float[np.ndarray, "rungs"]

    def best(self) -> tuple[float, float]:
        """An estimate and its uncertainty.

        The smallest step that is precise wins, since a step far beyond f's own scale can settle on a wrong value.
        """
        doubt = np.nan_to_num(np.abs(np.diff(self.estimates)) + self.rounding[:-1], nan=np.inf, posinf=np.inf)
        precise = np.flatnonzero(doubt < epsilon() ** 0.4 * np.abs(self.estimates[:-1]))
        rung = precise[-1] if precise.size else np.argmin(doubt)
        return float(self.estimates[rung]), float(doubt[rung])

    def refutes(self, claim: float, floor: float) -> bool:
        """Whether the claim is plainly wrong: far from the best estimate, and from any that rounding leaves legible."""
        estimate, doubt = self.best()
        miss = abs(estimate - claim)
        if not miss > 1e-3 * max(abs(estimate), floor) + 1e3 * doubt:
            return False
        legible = self.estimates[self.rounding < 0.1 * miss]
        return not np.any(np.abs(legible - claim) < 0.1 * miss)


def ladders(flat: Flat, entries: Int[np.ndarray, "k order"]) -> list[Ladder]:
    """Central differences of f's values alone, along each row's coordinates: one for a gradient, two for a Hessian."""
    order = entries.shape[1]
    signs = np.array(list(itertools.product((1.0, -1.0), repeat=order)))
    place = np.abs(np.asarray(flat.x, float))[entries]
    steps = np.maximum(place, 1)[:, None, :] * RATIO ** -np.arange(1.0, RUNGS + 1)[None, :, None]
    moves = steps[:, :, None, :] * signs
    where = np.broadcast_to(entries[:, None, None, :], moves.shape)

    def moved(job: tuple[Array, Array]) -> Array:
        return flat(flat.x.at[job[0]].add(job[1]))

    values = compiled(lambda *jobs: lax.map(moved, jobs))(where.reshape(-1, order), moves.reshape(-1, order))
    values = np.asarray(values, float).reshape(moves.shape[:-1])
    volume = np.prod(2 * steps, axis=-1)
    with np.errstate(all="ignore"):  # a long step may leave f's domain
        plain = values @ signs.prod(axis=1) / volume
        rounding = np.abs(values).sum(axis=-1) / volume + np.abs(plain) * (place[:, None, :] / steps).sum(axis=-1)
        extrapolated = (RATIO**2 * plain[:, 1:] - plain[:, :-1]) / (RATIO**2 - 1)
    rounding = np.where(np.all(steps > epsilon() * place[:, None, :], axis=-1), 4 * epsilon() * rounding, np.inf)
    return [Ladder(*pair) for pair in zip(extrapolated, rounding[:, 1:], strict=True)]
