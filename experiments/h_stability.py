"""H3. Stability selection bounds the number of false selections.

Let each half of the rows keep q of the p variables, and select those kept in at least a share π > ½ of the halves. If
the noise variables are exchangeable, the expected number of them that is selected is at most q²/((2π − 1)p).
"""

import numpy as np
from report import Report, panels

import regjax as rj

report = Report(__doc__)
rng = np.random.default_rng(0)
n, p, q, true, studies = 160, 200, 10, 5, 40
thresholds = np.linspace(0.55, 0.95, 9)

report.claim(f"H3. {studies} studies of {n} rows, with {true} true variables among {p} and q = {q}")
results, by_lasso = [], []
for study in range(studies):
    X = rng.normal(size=(n, p))
    y = X[:, :true] @ [1.0, -1.0, 0.8, -0.8, 0.6] + 1.5 * rng.normal(size=n)
    results.append(rj.stability_selection(X, y, q=q, resamples=40, key=study))
    by_lasso.append(np.count_nonzero(rj.path(X, y).best("bic").coef[true:]))

frequency = np.array([stable.frequency for stable in results])
selected = frequency[:, None] >= thresholds[:, None] - 1e-9
false, found = selected[..., true:].sum(axis=2).mean(axis=0), selected[..., :true].sum(axis=2).mean(axis=0)
bound = q**2 / ((2 * thresholds - 1) * p)
report.equal("the bound at π = 0.6", bound[1], results[0].expected_false)
report.below("the most variables that a half keeps, on average", q + 1e-9, frequency.sum(axis=1).max())
report.below("false selections at π = 0.6", bound[1], false[1])
report.below("and their largest share of the bound, over all π", 1, (false / bound).max())
report.below("they are fewer than one lasso's, chosen by BIC", np.mean(by_lasso), false[1])
report.above("true variables found at π = 0.6", 0.8 * true, found[1])

figure, (one, errors) = panels(2, height=5)
rj.plot.stability(results[0], one)
errors.plot(thresholds, bound, "k--", lw=1.2, label="the bound on false selections")
errors.plot(thresholds, false, "o-", color="C3", label="false selections")
errors.plot(thresholds, found, "o-", color="C0", label=f"true selections, of {true}")
errors.set(title=f"The mean of {studies} studies", xlabel="threshold π", ylabel="variables", ylim=(-0.1, 6.5))
errors.legend(loc="upper right")

report.finish(stability=figure)
