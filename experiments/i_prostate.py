"""I. A published table: least squares and ridge on the prostate data.

The set-up is that of table 3.3 in The Elements of Statistical Learning (Hastie, Tibshirani and Friedman, 2009). The 8
features are standardised over all 97 rows, and the fits use the 67 training rows with no more scaling. The ridge row is
the exact solution at 5 effective parameters, as recomputed from the data.

    python experiments/i_prostate.py [FILE.csv] [--offline]
"""

import numpy as np
from report import Report, panels
from scipy.optimize import brentq
from tables import prostate

import regjax as rj

X, y, train = prostate()
X = (X - X.mean()) / X.std(ddof=1)
report = Report(__doc__)
model = {"penalty": rj.penalties.Ridge(), "standardize": False}


def ridge(strength: float) -> rj.Fit:
    """The minimiser of ‖y − Xβ‖² + λ‖β‖² on the training rows."""
    return rj.fit(X[train], y[train], strength / train.sum(), **model)


report.claim("I. The strength that leaves 5 effective parameters")
lam = brentq(lambda strength: ridge(strength).df - 5, 1, 100)
report.equal("λ", 24.0, lam, atol=0.05)

names = ["intercept", *X.columns, "test MSE"]
for title, fit, row in (
    ("Least squares", ridge(0), [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267, 0.521]),
    ("Ridge", ridge(lam), [2.464, 0.421, 0.239, -0.048, 0.162, 0.227, 0.000, 0.041, 0.132, 0.490]),
):
    report.claim(f"I. {title}, to three decimals")
    measured = [fit.intercept, *fit.coef, fit.score(X[~train], y[~train])]
    for name, predicted, value in zip(names, row, measured, strict=True):
        report.equal(name, predicted, value, atol=5e-4)

figure, ax = panels(1, height=5)
rj.plot.path(rj.path(X[train], y[train], np.geomspace(100, 1e-3, 60), **model), ax)
chosen = ax.axvline(lam / train.sum(), color="k", ls="--", lw=1.2, label="5 effective parameters")
ax.legend(handles=[chosen], loc="upper left")
ax.set(title="Ridge on the prostate data", xlabel="strength per row, λ/67")

report.finish(prostate=figure)
