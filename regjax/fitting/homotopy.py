"""The lasso's path followed exactly, from knot to knot (Osborne, Presnell and Turlach, 2000; Efron et al., 2004).

It runs in NumPy, because neither the number of knots nor the size of a support is known beforehand. It keeps a QR
factorisation of the kept columns, where a swept Gram matrix would need p×p numbers and lose half the digits.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy.linalg import qr_delete, qr_insert, solve_triangular

TIE = 1e-11
"""Events whose strengths differ by less than this share happen at one knot."""


def follow(
    Z: Float[np.ndarray, "n p"], y: Float[np.ndarray, "n"], rounding: float, smallest: float
) -> Iterator[tuple[float, Float[np.ndarray, "p"]]]:
    """Each knot of ½‖y − Zw‖² + lam·‖w‖₁ with its minimiser, from λmax down to `smallest`, which comes last.

    Between knots the kept coefficients are fitted − lam·shrink, and each column's product with the residual is
    left + lam·drift. So a column changes sides further down only if it would be on the wrong side at lam = 0. One that
    depends on the kept columns has nothing left there, and never enters. `rounding` is the error in y's norm.
    """
    sizes, kept, signs = np.linalg.norm(Z, axis=0), np.zeros(0, int), np.zeros(0)
    Q, R, lam = np.zeros((len(y), 0)), np.zeros((0, 0)), np.inf
    for _ in range(100 * sum(Z.shape)):
        along, turn = Q.T @ y, solve_triangular(R, signs, trans="T") if len(kept) else signs
        fitted, shrink = solve_triangular(R, np.c_[along, turn]).T if len(kept) else (signs, signs)
        left, drift = np.stack([y - Q @ along, Q @ turn]) @ Z
        left[kept] = 0
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.maximum(1 - np.sign(left) * drift, 0)
            events = np.where(np.abs(left) > rounding * sizes, np.abs(left) / room, 0)
            events[kept] = np.where(signs * fitted * sizes[kept] < -rounding, np.abs(fitted / shrink), 0)
        # Taking ties in the columns' order is Murty's rule, which cannot cycle.
        events = np.minimum(events, lam)
        j, after = int(np.argmax(events >= events.max() * (1 - TIE))), max(events.max(), smallest)
        if after < lam * (1 - TIE):
            lam, w = after, np.zeros(Z.shape[1])
            w[kept] = np.where(signs * (fitted - lam * shrink) * sizes[kept] > rounding, fitted - lam * shrink, 0)
            w[events >= lam * (1 - TIE) if lam else []] = 0
            yield lam, w
        if after == smallest:
            return
        if j in kept:
            place = int(np.argmax(kept == j))
            Q, R = qr_delete(Q, R, place, which="col", check_finite=False)
            kept, signs = np.delete(kept, place), np.delete(signs, place)
        else:
            if len(kept):
                Q, R = qr_insert(Q, R, Z[:, j], len(kept), which="col", rcond=0.0, check_finite=False)
            else:
                Q, R = np.linalg.qr(Z[:, [j]])
            kept, signs = np.append(kept, j), np.append(signs, np.sign(left[j]))
        Q, R = Q[:, : len(kept)], R[: len(kept)]  # SciPy takes a square Q for a full factorisation
    raise ArithmeticError(f"rounding hides the knots below lam={lam:.3g}. Set smallest above that")
