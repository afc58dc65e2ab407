"""H3. A short, stable list of what predicts a default on a credit card.

With 30,000 rows a lasso chosen by BIC keeps most of the 23 features. Asking each half of the rows for only its first
few leaves those that nearly every half agrees on.
"""

import numpy as np
import pandas as pd
from report import Report, panels
from tables import credit

import regjax as rj

X, y = credit()
months = ["Sep", "Aug", "Jul", "Jun", "May", "Apr"]
monthly = [f"{what}, {month}" for what in ("delay", "bill", "paid") for month in months]
X = pd.DataFrame(X, columns=["credit limit", "sex", "education", "marital status", "age", *monthly])
logistic, q, threshold = rj.losses.Logistic(), 4, 0.8

report = Report(__doc__)
report.claim(f"H3. The first {q} features to enter, in 100 halves of the credit data")
stable, again = (rj.stability_selection(X, y, q, threshold=threshold, key=key, loss=logistic) for key in (0, 1))
print(stable)
report.equal("the bound on false selections", q**2 / ((2 * threshold - 1) * 23), stable.expected_false)
report.holds("the latest month's delay in paying comes first", stable.selected_names[0] == "delay, Sep")
report.holds("100 other halves give the same list", np.array_equal(stable.selected, again.selected))
report.above("features that BIC keeps", 2 * stable.selected.sum(), rj.path(X, y, loss=logistic).best("bic").nonzero)

figure, ax = panels(1, height=5)
rj.plot.stability(stable, ax)

report.finish(stable_credit=figure)
