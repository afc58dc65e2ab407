import json
import os
import subprocess
import sys

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import regjax as rj
from regjax.cli import commands, main
from regjax.saving.losses import BUILT_IN

N = 80
random = np.random.default_rng(0)
X = pd.DataFrame({"area": random.normal(80, 20, N), "age": random.normal(30, 9, N), "town": random.choice([*"AB"], N)})
ETA = 0.04 * (X.area - 80) + (X.town == "A") - 0.5
PRICE = ETA + random.normal(0, 0.5, N)
MATRIX = np.column_stack([X.area, X.age, X.town == "A", X.town == "B"])
NAMES = ["area", "age", "town=A", "town=B"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(frame, *options):
    frame.to_csv("data.csv", index=False)
    arguments = ["fit", "data.csv", "--target", "y", "--no-cache", *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def record_of(frame, *options):
    result = invoke(frame, "--json", "--no-figures", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def assert_matches(record, peer, names, scale):
    coef = [record["coef"].get(name, 0) for name in names]
    np.testing.assert_allclose(coef * scale, peer.coef_.ravel(), atol=1e-4 * np.abs(peer.coef_).max())
    assert record["intercept"] == pytest.approx(float(np.squeeze(peer.intercept_)), rel=1e-4)
    assert record["converged"]


def scale_of(weights=None):
    return np.r_[np.sqrt(np.diag(np.cov(MATRIX[:, :2].T, aweights=weights, ddof=0))), 1, 1]


def test_the_demo_finds_the_lasso_of_scikit_learn_and_saves_two_figures():
    record = json.loads(CliRunner().invoke(main, ["demo", "--json", "--no-cache"], catch_exceptions=False).stdout)
    data, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    scale = data.std(ddof=0).to_numpy()
    assert_matches(record, linear_model.Lasso(record["lam"], tol=1e-12).fit(data / scale, y), data.columns, scale)
    assert sorted(os.listdir("regjax-output")) == ["cross-validation.png", "path.png", "report.html"]
    assert all(matplotlib.image.imread(path).std() > 0.05 for path in record["figures"].values())


def test_the_elastic_net_with_weights_and_an_offset_matches_scikit_learn():
    weights, offset = 1 + np.arange(N) % 4, np.linspace(-1, 1, N)
    frame = X.assign(y=PRICE + offset, w=weights, known=offset, ID=np.arange(N))
    record = record_of(frame, "--l1-ratio", "0.3", "--weights", "w", "--offset", "known", "--drop", "ID")
    peer = linear_model.ElasticNet(record["lam"], l1_ratio=0.3, tol=1e-12, max_iter=10**6)
    assert_matches(record, peer.fit(MATRIX / scale_of(weights), PRICE, weights), NAMES, scale_of(weights))
    assert (record["penalty"], record["rows"], record["columns"]) == ("elastic-net", N, 4)


def test_logistic_ridge_on_text_classes_meets_the_optimality_conditions():
    y = np.where(PRICE > 0, "sold", "kept")
    record = record_of(X.assign(y=y), "--loss", "logistic", "--penalty", "ridge", "--score", "auc", "--rule", "min")
    coef = np.array([record["coef"][name] for name in NAMES])
    residual = (y == "sold") - 1 / (1 + np.exp(-MATRIX @ coef - record["intercept"]))
    pull = (MATRIX - MATRIX.mean(axis=0)).T @ residual / N / scale_of()
    np.testing.assert_allclose(pull, record["lam"] * coef * scale_of(), atol=1e-4 * np.abs(pull).max())
    assert abs(residual.mean()) < 1e-4 * np.abs(pull).max()
    assert (record["classes"], record["score_name"]) == (["kept", "sold"], "auc")


def test_poisson_ridge_matches_scikit_learn():
    y = np.random.default_rng(1).poisson(np.exp(ETA))
    record = record_of(X.assign(y=y), "--loss", "poisson", "--penalty", "ridge")
    peer = linear_model.PoissonRegressor(alpha=record["lam"], solver="newton-cholesky", tol=1e-12)
    assert_matches(record, peer.fit(MATRIX / scale_of(), y), NAMES, scale_of())


def test_folds_seed_score_and_rule_reach_the_cross_validation():
    record = record_of(X.assign(y=PRICE), "--folds", "4", "--seed", "7", "--score", "mae", "--rule", "min")
    cv = rj.cross_validate(X, PRICE, folds=4, key=7, score="mae")
    expected = [cv.lam_min, cv.mean.min(), cv.se[cv.index("min")], cv.lam_1se]
    assert [record["lam"], record["score"], record["se"], record["choices"]["1se"]["lam"]] == pytest.approx(
        np.array(expected)
    )


def test_the_test_rows_change_nothing_but_their_own_score():
    frame = pd.concat([X.assign(y=PRICE), X.assign(y=PRICE + 1)[:20]], ignore_index=True)
    tested = ~frame.index.isin(rj.hold_out(frame, frame.y, key=3)[0].rows)
    record = record_of(frame, "--hold-out", "0.2", "--seed", "3")
    spoilt = record_of(
        frame.assign(area=frame.area + 99 * tested, y=frame.y * (1 - tested)), "--hold-out=.2", "--seed=3"
    )
    assert record | {"test": None} == spoilt | {"test": None}
    coef = [record["coef"].get(name, 0) for name in NAMES]
    errors = (frame.y - np.vstack([MATRIX, MATRIX[:20]]) @ coef - record["intercept"])[tested] ** 2
    baseline = np.mean((frame.y[tested] - frame.y[~tested].mean()) ** 2)
    expected = {"score": errors.mean(), "se": errors.sem(), "baseline": baseline}
    assert record["test"]["scores"]["mse"] == pytest.approx(expected)
    assert (record["rows"], record["test"]["rows"]) == (80, 20)


def test_stability_selection_lists_the_variables_that_matter_and_counts_two_levels_as_one():
    stable = record_of(X.assign(y=PRICE + 9 * (X.town == "A")), "--resamples", "10", "--budget", "2")["stability"]
    assert (stable["selected"], stable["frequency"], stable["budget"]) == (
        ["town=B", "area"],
        {"town=B": 1, "area": 1},
        2,
    )
    assert stable["expected_false"] == 2**2 / ((2 * 0.75 - 1) * 3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--loss gamma --penalty group-lasso", (rj.losses.Gamma(), rj.penalties.GroupLasso())),
        ("--loss tweedie --power 1.2 --penalty mcp", (rj.losses.Tweedie(1.2), rj.penalties.MCP(3.0))),
        ("--loss huber --delta 2 --penalty scad --concavity 4", (rj.losses.Huber(2.0), rj.penalties.SCAD(4.0))),
        ("--event seen --penalty slope", (rj.losses.Cox(), rj.penalties.SLOPE())),
        (
            "--penalty sparse-group-lasso --l1-ratio 0.2",
            (rj.losses.Squared(), rj.penalties.SparseGroupLasso(None, 0.2)),
        ),
    ],
)
def test_each_loss_and_penalty_reaches_the_cross_validation_with_its_parameter(monkeypatch, options, expected):
    def stop(X, y, loss, penalty, **_):
        assert (loss, penalty) == expected
        raise ValueError(f"reached with {y.shape}")

    monkeypatch.setattr("regjax.cli.study.cross_validate", stop)
    result = invoke(X.assign(y=np.exp(PRICE), seen=PRICE > 0), "--no-figures", *options.split())
    assert f"reached with {(N, 2) if '--event' in options else (N,)}" in result.stderr


def test_a_table_of_categories_alone_is_fitted_and_predicted():
    frame = pd.DataFrame({"a": X.town, "b": np.where(X.age > 30, "old", "new"), "y": 3.0 * (X.town == "A")})
    record = record_of(frame, "--save", "model.json")
    assert record["coef"].get("a=A", 0) - record["coef"].get("a=B", 0) == pytest.approx(3, rel=1e-2)
    rows = json.loads(CliRunner().invoke(main, "predict model.json data.csv --json").stdout)["predictions"]
    assert [row["prediction"] for row in rows] == pytest.approx(frame.y.tolist(), abs=0.01)


def test_every_loss_that_a_file_can_hold_is_offered():
    assert set(commands.LOSSES) == BUILT_IN.keys()


def test_a_failed_run_leaves_the_earlier_outputs_whole(tmp_path, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    def full_at_the_second_file(_, written=[]):  # noqa: B006
        if written:
            raise OSError("No space left on device")
        written.append(True)

    options = ["--no-figures", "--save", "out/model.json", "--report", "out/page.html"]
    invoke(X.assign(y=PRICE), *options)
    before = contents()
    assert "exists. Name another file, or pass --overwrite" in invoke(X.assign(y=-PRICE), *options).stderr
    monkeypatch.setattr(os, "fsync", full_at_the_second_file)
    result = invoke(X.assign(y=-PRICE), *options, "--overwrite")
    assert (result.exit_code, contents()) == (1, before)
    assert before.keys() == {"model.json", "page.html"}


def test_the_text_gives_the_strength_the_score_and_the_kept_coefficients():
    record, text = record_of(X.assign(y=PRICE)), invoke(X.assign(y=PRICE), "--no-figures").stdout
    assert f"Chosen strength:  {record['lam']:.4g}" in text
    assert f"Held-out score:   mse {record['score']:.5g} ± {record['se']:.3g}" in text
    rows = {line.split()[0]: line.split()[1:] for line in text.split("\n\n")[1].splitlines()[2:]}
    assert rows.keys() == record["coef"].keys()
    area = record["coef"]["area"]
    assert [float(figure) for figure in rows["area"]] == pytest.approx([area, area * scale_of()[0]], rel=1e-4)
    assert not os.path.exists("regjax-output")


def test_names_stay_text_and_no_file_is_replaced_unless_asked(tmp_path):
    frame = X.assign(y=PRICE).rename(columns={"area": r"$\bad{$ " + "\x1b[2Jm²"})
    (tmp_path / "out").mkdir()
    (tmp_path / "out/path.png").write_text("mine")
    result = invoke(frame, "--output", "out")
    assert r"$\bad{$ \x1b[2Jm²" in result.stdout
    assert sorted(os.listdir("out")) == ["cross-validation-2.png", "path-2.png", "path.png", "report-2.html"]
    assert (tmp_path / "out/path.png").read_text() == "mine"
    (tmp_path / "out/report-2.html").unlink()
    invoke(frame, "--output", "out", "--overwrite")
    assert (tmp_path / "out/path.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (PRICE, ["--target", "aera"], "Did you mean 'area'?"),
        (PRICE.mask(X.index == 3), [], "in 'y' (row 5). Fill them in, or leave those rows out with --drop-missing"),
        (np.where(PRICE > 0, "sold", "kept"), [], "Pass --loss logistic"),
        (np.arange(N) % 3, ["--loss", "logistic"], "but has 2 in row 4"),
        (-np.arange(N), ["--loss", "poisson"], "must not be negative for the Poisson loss, but has -1 in row 3"),
        (7, [], "nothing to predict"),
        (PRICE, ["--folds", "100"], "--folds is 100, but there are only 80 rows"),
        (PRICE, ["--score", "auc"], "--score auc needs --loss logistic"),
        (PRICE, ["--penalty", "ridge", "--l1-ratio", "0.2"], "--l1-ratio belongs to --penalty elastic-net"),
        (PRICE, ["--output", "data.csv/figures"], "data.csv"),
        (PRICE, ["--save", "./data.csv", "--overwrite"], "is an input of this command"),
        (PRICE, ["--save", "a", "--report", "a"], "not another output"),
        (PRICE, ["--power", "1.2"], "--power belongs to --loss tweedie"),
        (PRICE, ["--penalty", "scad", "--concavity", "2"], "--concavity must be finite and above 2"),
        (PRICE, ["--loss", "cox"], "--loss cox and --event go together"),
        (PRICE, ["--event", "age"], "Write 1 where the event was seen"),
        (PRICE, ["--loss", "multinomial"], "80 different values"),
        (PRICE, ["--hold-out", "20"], "a share between 0 and 1"),
        (["a"] * 40 + ["b"] * 39 + ["c"], ["--loss", "multinomial"], "'c' in only 1 row (row 81)"),
        (np.array([*"abcd"] * 20), [], "Pass --loss multinomial"),
    ],
)
def test_bad_input_ends_in_a_message_and_a_failing_exit_code(y, options, message):
    result = invoke(X.assign(y=y), "--json", *options)
    assert result.exit_code != 0
    assert message in result.stderr
    assert result.stdout == ""


def test_help_imports_no_numerical_library():
    launch = "import _regjax_launcher; _regjax_launcher.main()"
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", launch, "fit", "--help"],
        capture_output=True,
        text=True,
        cwd=os.path.dirname(os.path.dirname(rj.__file__)),
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "--target" in run.stdout
    assert "click" in imported
    assert not imported & {"jax", "numpy", "pandas"}


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache folder on Linux only")
def test_a_second_run_compiles_nothing_and_prints_the_same(tmp_path):
    X.assign(y=PRICE).to_csv("data.csv", index=False)
    environment = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_EXPLAIN_CACHE_MISSES": "1"}
    command = [sys.executable, "-m", "regjax", "fit", "data.csv", "-t", "y", "--no-figures"]
    first, second = (subprocess.run(command, env=environment, capture_output=True, text=True, check=True) for _ in "12")
    assert "PERSISTENT COMPILATION CACHE MISS" in first.stderr
    assert "PERSISTENT COMPILATION CACHE MISS" not in second.stderr
    assert first.stdout == second.stdout
    assert (tmp_path / "regjax").stat().st_mode & 0o077 == 0
