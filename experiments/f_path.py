"""F4. The lasso's path starts at λmax, with the variable most correlated with y, and runs in straight pieces.

At β = 0 the subgradient conditions ask that every |xⱼᵀy|/n be at most λ. While the signs of β stay the same, the
conditions are linear equations whose right side is linear in λ.
"""

import numpy as np
from report import Report, panels
from sklearn.datasets import load_diabetes

import regjax as rj

report = Report(__doc__)
X, y = load_diabetes(return_X_y=True, as_frame=True)
X = (X - X.mean()) / X.std(ddof=0)

report.claim("F4. The diabetes data of Efron et al. (2004)")
pulls = np.abs(X.T @ (y - y.mean())).to_numpy() / len(y)
top = rj.lam_max(X, y)
report.equal("λmax is the largest |xⱼᵀy|/n", pulls.max(), top)
edge = rj.path(X, y, top * np.array([10, 1, 0.999]))
report.equal("variables kept at 10, 1 and 0.999 times λmax", [0, 0, 1], edge.nonzero)
report.equal("the column that enters first", np.argmax(np.abs(X.corrwith(y))), np.argmax(np.abs(edge.coef[2])))

even = rj.path(X, y, np.linspace(0.999 * top, 0.01, 1000), tol=1e-11)
signs, bend = np.sign(even.coef), np.abs(np.diff(even.coef, 2, axis=0)).max(axis=1)
unchanged = (signs[:-2] == signs[2:]).all(axis=1)
report.equal("the largest second difference while no sign changes", 0, bend[unchanged].max(), atol=1e-8)
report.above("the smallest where a variable enters or leaves", 1e-6, bend[~unchanged].min())

figure, (linear, logarithmic) = panels(2, height=5)
rj.plot.path(rj.path(X, y), logarithmic).set(title="The usual view, on a log axis")
colours = {label.get_text(): label.get_color() for label in logarithmic.texts}
for name, curve in zip(X.columns, even.coef[:-20].T, strict=True):
    linear.plot(even.lams[:-20], curve, color=colours[name], lw=1.6)
linear.axvline(top, color="k", ls=":", lw=1.2)
linear.annotate(r"$\lambda_\mathrm{max}$", (top, 22), (4, 0), textcoords="offset points")
linear.set(title="Straight pieces, on a linear axis", xlabel="strength λ", ylabel="coefficient", xlim=(1.1 * top, 0))

report.finish(lasso_path=figure)
