import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_array_equal

from regjax.fitting.packing import Packed
from regjax.solvers.slots import Slots, stored


def test_packed_points_come_back_whole_in_as_much_room_as_they_need():
    points = np.zeros((4, 40, 2))
    points[1, [0, 7], 0], points[3, [7, 9, 20, 39], 1] = -1, [1, 2, np.nan, 4]
    packed = Packed.of(jnp.asarray(points), 2, False)
    assert packed.values.shape == (4, 8, 2) and packed.shape == points.shape
    assert_array_equal(packed, points)
    assert_array_equal(packed[np.array([3, 1])], points[[3, 1]])


def test_points_that_use_most_columns_are_not_packed():
    assert Packed.of(jnp.ones((4, 40)), 2, False) is None


def test_slots_give_the_points_that_were_stored_in_them():
    random, points = np.random.default_rng(0), np.zeros((5, 60, 2))
    slots = Slots.empty(jnp.zeros((60, 2)), 5, 3)
    for places, index in [([0, 1, 2], [0, 4, 9]), ([2, 3, 5], [0, 9, 30, 59])]:
        values = random.normal(size=(3, len(index), 2)) * (random.random((3, len(index), 2)) < 0.7)
        slots = stored(slots.widened(len(index)), jnp.array(places), jnp.array(index, jnp.int32), values)
        for place, row in zip(places, values, strict=True):
            if place < 5:
                points[place] = 0
                points[place, index] = row
    assert_array_equal(slots.take(), points)
    assert_array_equal(slots[jnp.array(2)], points[2])
    assert_array_equal(Packed.of(slots, 2, False), points)
