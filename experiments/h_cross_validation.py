"""H1. The training error cannot choose λ, and held-out error can.

A smaller penalty always fits the training rows better. Cross-validation scores each λ on rows that the fit has not
seen. λ_min has the best mean score, and λ_1se is the largest λ that is within one standard error of it.
"""

import numpy as np
from report import Report, panels

import regjax as rj

report = Report(__doc__)
rng = np.random.default_rng(0)
X = rng.normal(size=(100, 40))
y = X[:, :5] @ [3.0, -2.0, 1.5, -1.0, 0.5] + 2 * rng.normal(size=100)
folds = np.arange(100) % 5

report.claim("H1. Five true variables among 40, in five folds")
cv = rj.cross_validate(X, y, folds=folds)
lams = np.asarray(cv.lams)
report.equal("the grid starts at λmax", rj.lam_max(X, y), lams[0])
report.equal("its least and greatest step in log₁₀ λ", [-4 / 99] * 2, np.sort(np.diff(np.log10(lams)))[[0, -1]])
training = rj.path(X, y, np.append(lams, 0)).deviance
report.below("the largest change in training error as λ falls to 0", 0, np.diff(training).max())

scores = np.array([rj.path(X[folds != k], y[folds != k], lams).score(X[folds == k], y[folds == k]) for k in range(5)])
mean, se = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(5)
best = np.argmin(mean)
report.equal(
    "the best mean and its standard error, by a plain loop",
    [mean[best], se[best]],
    [cv.mean[best], cv.se[best]],
    rtol=1e-6,
)
report.equal("λ_min", lams[best], cv.lam_min)
report.equal("λ_1se", lams[mean <= mean[best] + se[best]].max(), cv.lam_1se)

figure, (curve, coefficients) = panels(2, height=5)
rj.plot.cross_validation(cv, curve)
curve.plot(lams, cv.path.deviance, "C0", label="training error")
curve.axhline(mean[best] + se[best], color="C3", lw=0.8, label="best + one standard error")
curve.set_ylabel("mean squared error, held out (dots)")
curve.legend(loc="upper right")
rj.plot.path(cv, coefficients, labels=5).get_legend().remove()

report.finish(cross_validation=figure)
