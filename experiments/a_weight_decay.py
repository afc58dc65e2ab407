"""A1 to A4. The ridge penalty's gradient, and why a step on it is weight decay.

J(w, b) = (1/2m)·Σ eᵢ² + (λ/2m)·Σ wⱼ², with e = Xw + b − y. Its gradient in w is Xᵀe/m + (λ/m)·w, so a step of size α
first multiplies w by 1 − αλ/m and then follows the data.
"""

import jax
import jax.numpy as jnp
import numpy as np
from report import Report, panels

import regjax as rj
from regjax.textbook import compute_cost_regularized, compute_gradients_regularized, gradient_descent_regularized

report = Report(__doc__)
rng = np.random.default_rng(0)
m, lam, alpha = 50, 10.0, 0.01
X = rng.normal(size=(m, 2)) + 1
y = X @ [2.0, -1.0] + 3 + 0.5 * rng.normal(size=m)
w, b = np.array([0.5, 1.5]), -1.0
e = X @ w + b - y

report.claim("A1. Autodiff agrees with the hand formula")
autodiff = jax.grad(compute_cost_regularized, argnums=(2, 3))
(dw, db), (dw_plain, db_plain) = autodiff(X, y, w, b, lam), autodiff(X, y, w, b, 0.0)
report.equal("∂J/∂w and ∂J/∂b", np.hstack(compute_gradients_regularized(X, y, w, b, lam)), np.hstack([dw, db]))
report.equal("the penalty adds (λ/m)·w to ∂J/∂w", lam / m * w, dw - dw_plain)
report.equal("and nothing to ∂J/∂b", 0, db - db_plain, atol=1e-14)
classes, miss = y > 4, jax.nn.sigmoid(X @ w + b) - (y > 4)
logistic = {"loss": rj.losses.Logistic(), "penalty": rj.penalties.Ridge(), "standardize": False}
slopes = jax.grad(rj.cost, argnums=(0, 1))(w, b, X, classes, lam / m, **logistic)
report.equal("the same with e = sigmoid(Xw + b) − y", np.r_[(X.T @ miss + lam * w) / m, miss.mean()], np.hstack(slopes))

report.claim("A2. A gradient step is weight decay")
stepped, stepped_b, _ = gradient_descent_regularized(X, y, w, b, alpha, lam, 1)
report.equal("one step", (1 - alpha * lam / m) * w - alpha / m * X.T @ e, stepped)
figure, (decay, adam, history) = panels(3)
k = np.arange(13)
for share in (0.1, 0.5, 1.7):  # αλ/m, with a column of zeros so that the data do not push back
    run = rj.minimize(
        lambda w, lam: compute_cost_regularized(np.zeros((m, 1)), y, w, 0.0, lam),
        np.ones(1),
        rj.solvers.GradientDescent(alpha),
        steps=12,
        args=(share * m / alpha,),
    )
    report.equal(f"w after 5 steps from 1, at αλ/m = {share}", (1 - share) ** 5, run.iterates[5])
    decay.plot(k, run.iterates, "o-", ms=4, lw=1.3, label=f"αλ/m = {share}")
decay.set(title="Each step multiplies w by 1 − αλ/m", xlabel="step", ylabel="w")
decay.legend(loc="lower right")

# Adam divides the penalty's gradient by its own size, so every weight loses about α a step. AdamW keeps the decay.
start = np.array([2.0, 6.0])
with_l2 = rj.minimize(lambda w: 0.5 * jnp.sum(w**2), start, rj.solvers.Adam(0.05), steps=150).iterates
decayed = rj.minimize(lambda w: 0 * jnp.sum(w), start, rj.solvers.AdamW(0.05, weight_decay=1.0), steps=150).iterates
report.equal("Adam with L2 takes α off weights of 2 and 6 alike", [0.05, 0.05], start - with_l2[1], rtol=1e-6)
report.equal("AdamW multiplies them by 1 − α·decay", [0.95**50] * 2, decayed[50] / start)
adam.plot(with_l2, color="C3", label=["Adam with an L2 penalty", None])
adam.plot(decayed, color="C0", label=["AdamW", None])
adam.set(title="Under Adam, penalty and decay differ", xlabel="step", ylabel="two weights")
adam.legend()

report.claim("A3. All parameters move together")
report.equal("b moves by the gradient at the old w", b - alpha * e.mean(), stepped_b)
in_turn = b - alpha * compute_gradients_regularized(X, y, stepped, b, lam)[1]
report.equal("moving w first would shift b by −α·mean(X)·Δw", -alpha * X.mean(0) @ (stepped - w), in_turn - stepped_b)

report.claim("A4. Descent ends at the closed-form ridge solution")
design = np.column_stack([X, np.ones(m)])
exact = np.linalg.solve(design.T @ design + np.diag([lam, lam, 0]), design.T @ y)
final_w, final_b, costs = gradient_descent_regularized(X, y, w, b, alpha, lam, 10_000)
report.equal("w and b", exact, np.hstack([final_w, final_b]), rtol=1e-8)
after_101 = gradient_descent_regularized(X, y, w, b, alpha, lam, 101)[:2]
expected = [compute_cost_regularized(X, y, *point, lam) for point in ((stepped, stepped_b), after_101)]
report.equal("the history holds J after steps 1 and 101", expected, costs[:2])
history.semilogy(1 + 100 * np.arange(15), costs[:15], "o-", label="recorded cost")
history.axhline(compute_cost_regularized(X, y, exact[:2], exact[2], lam), color="k", ls="--", lw=1, label="closed form")
history.set(title="Descent reaches the ridge solution", xlabel="step", ylabel="J")
history.set_yticks([0.5, 1, 2, 5, 10], ["0.5", "1", "2", "5", "10"])
history.legend()

report.finish(weight_decay=figure)
