import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_array_equal

from regjax.fitting.packing import Packed


def test_packed_points_come_back_whole_in_as_much_room_as_they_need():
    points = np.zeros((4, 40, 2))
    points[1, [0, 7], 0], points[3, [7, 9, 20, 39], 1] = -1, [1, 2, np.nan, 4]
    packed = Packed.of(jnp.asarray(points), 2, False)
    assert packed.values.shape == (4, 8, 2) and packed.shape == points.shape
    assert_array_equal(packed, points)
    assert_array_equal(packed[np.array([3, 1])], points[[3, 1]])


def test_points_that_use_most_columns_are_not_packed():
    assert Packed.of(jnp.ones((4, 40)), 2, False) is None
