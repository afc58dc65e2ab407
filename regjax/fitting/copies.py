"""Columns that repeat others. A lasso needs only one of each set, and the rest would crowd its working sets."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool

from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import RowRisk
from regjax.precision import compiled, epsilon, untransformed

FEW_TIES = 8


def spare_copies(sample: Sample, setup: Setup) -> Bool[Array | np.ndarray, "1+p"] | None:
    """All but one of each set, under a plain lasso. Copies tie in the null model's gradient, so most X need no pass."""
    penalty = setup.shell.regulariser
    if not (isinstance(penalty, Elastic) and penalty.plain):
        return None
    if untransformed() and setup.null_gradient.is_fully_addressable:
        pulls = np.sort(np.abs(np.asarray(setup.null_gradient)).reshape(len(penalty.l1), -1)[:, 0])
        if np.count_nonzero((np.diff(pulls) <= 1e3 * epsilon() * pulls[-1]) & (pulls[1:] > 0)) < FEW_TIES:
            return np.zeros(len(pulls), bool)
    return _by_probe(sample, setup)


@compiled
def _by_probe(sample: Sample, setup: Setup) -> Bool[Array, "1+p"]:
    """Columns count as copies if their products with one irregular vector agree."""
    risk, penalty = setup.problem(sample).risk, setup.shell.regulariser
    assert isinstance(risk, RowRisk) and isinstance(penalty, Elastic)
    probe = jnp.sin(jnp.arange(len(risk.y), dtype=risk.weights.dtype) ** 1.5) * risk.weights
    marks = jnp.abs(risk.design.transposed_times(probe)) / (1 + penalty.l1.reshape(len(penalty.l1), -1).max(axis=1))
    places, room = jnp.arange(len(marks), dtype=jnp.int32), 8 * len(marks) + 1
    slots = lax.bitcast_convert_type(marks.astype(jnp.float32), jnp.uint32) % room
    kept = jnp.zeros(room, places.dtype).at[slots].set(places)[slots]
    return (kept != places) & (jnp.abs(marks[kept] - marks) <= 64 * epsilon() * marks)
