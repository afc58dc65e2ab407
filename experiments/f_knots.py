"""F4. The lasso's path bends only at knots, where a variable enters or leaves, and the knots can be found exactly.

Between two knots the kept coefficients are linear in λ, and so is every column's product with the residual. The next
knot is where a coefficient reaches 0, or such a product reaches ±λ.
"""

import numpy as np
from report import Report, panels
from sklearn.datasets import load_diabetes
from sklearn.linear_model import lars_path

import regjax as rj

report = Report(__doc__)
X, y = load_diabetes(return_X_y=True, as_frame=True)
X = (X - X.mean()) / X.std(ddof=0)

report.claim("F4. The diabetes data of Efron et al. (2004), against scikit-learn's lars_path")
knots = rj.lasso_knots(X, y)
lams, coef = np.asarray(knots.lams), np.asarray(knots.coef)
alphas, _, theirs = lars_path(X.to_numpy(), (y - y.mean()).to_numpy(), method="lasso")
report.equal("knots, with the end at λ = 0", len(alphas), len(lams))
report.equal("the first three", alphas[:3], lams[:3])
report.equal("the largest difference of a knot", 0, np.abs(lams - alphas).max(), atol=1e-9)
report.equal("the largest difference of a coefficient", 0, np.abs(coef - theirs.T).max(), atol=1e-8)
report.holds("the variable most correlated with y enters first", knots.events[0].column == X.corrwith(y).abs().idxmax())
exits = [event for event in knots.events if not event.enters]
report.equal(
    "variables that leave on the way down", np.sum((theirs[:, :-1] != 0) & (np.abs(theirs[:, 1:]) < 1e-9)), len(exits)
)
halfway = rj.path(X, y, (lams[1:] + lams[:-1]) / 2)
report.equal(
    "a fit between two knots is off their line by",
    0,
    np.abs(halfway.coef - (coef[1:] + coef[:-1]) / 2).max(),
    atol=1e-8,
)

figure, (path, pulls) = panels(2, height=5)
norm = np.abs(coef).sum(axis=1)
products = (y.to_numpy() - y.mean() - coef @ X.to_numpy().T) @ X.to_numpy() / len(y)
for j, name in enumerate(X.columns):
    path.plot(norm, coef[:, j], "o-", ms=3, lw=1.5, label=name)
    pulls.plot(lams, products[:, j], "o-", ms=3, lw=1.5)
for place in norm:
    path.axvline(place, color="0.88", lw=0.8, zorder=0)
for event in exits:
    at = (np.interp(-event.lam, -lams, norm), 0)
    path.annotate(f"{event.column} leaves", at, (-5, -30), textcoords="offset points", arrowprops={"arrowstyle": "->"})
path.set(title="Straight from knot to knot", xlabel="‖β‖₁", ylabel="coefficient")
path.legend(ncols=5, loc="lower left", columnspacing=0.8, handlelength=1.2)
pulls.plot(lams, np.c_[lams, -lams], "k--", lw=1)[0].set_label("±λ")
pulls.set(title="A variable enters when its pull reaches ±λ", xlabel="strength λ", ylabel="xⱼᵀ residual / n")
pulls.invert_xaxis()
pulls.legend()

report.finish(lasso_knots=figure)
