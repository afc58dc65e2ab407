"""X sharded by rows over four devices: all in one process on automatic axes, and in two on explicit ones."""

import math
import os
import pickle
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cluster import DEVICES, FOLDS, LABELS, LAMS, ROWS, problem
from tests.oracles import HALF_DEVIANCE, Reference

CASES = [("one", "logistic", 23), ("one", "squared", 301), ("two", "squared", 23), ("two", "logistic", 301)]


def launch(folder, hosts):
    """Each host's results, and the text of every program that the first one compiled."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    processes = []
    for host in range(hosts):
        flags = f"--xla_dump_to={folder}/programs --xla_dump_hlo_as_text" * (host == 0)
        settings = {"JAX_NUM_CPU_DEVICES": str(DEVICES // hosts), "JAX_ENABLE_COMPILATION_CACHE": "0"}
        command = [sys.executable, "-m", "tests.cluster", folder, *[str(port), str(host)] * (hosts > 1)]
        environment = (
            os.environ | settings | {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} {flags}", "JAX_PLATFORMS": "cpu"}
        )
        processes.append(subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2]))
    try:
        assert [process.wait(900) for process in processes] == [0] * hosts
    finally:
        for process in processes:
            process.kill()
    programs = {file.name: file.read_text() for file in folder.glob("programs/*after_optimizations.txt")}
    return [pickle.loads((folder / f"{host}.pickle").read_bytes()) for host in range(hosts)], programs


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("one"), 1)


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("two"), 2)


@pytest.mark.parametrize(("hosts", "family", "columns"), CASES)
def test_every_host_gets_the_minimisers_and_its_own_rows_predictions(hosts, family, columns, request):
    X, y, model = problem(family, columns)
    for results in request.getfixturevalue(hosts)[0]:
        path, predictions = results[family, columns]["path"], results[family, columns]["predictions"]
        coef, intercept = np.asarray(path.coef), np.asarray(path.intercept)
        assert coef[-1].any()
        for i, lam in enumerate(LAMS):
            assert Reference(X, y, **model).violation(coef[i], intercept[i], lam) < 1e-8
        expected = coef @ X.T + intercept[:, None] + model["offset"]
        assert len(predictions) == (DEVICES if hosts == "one" else DEVICES // 2)
        for start, own in predictions.items():
            np.testing.assert_allclose(own, expected[:, start : start + ROWS // DEVICES], atol=1e-12)


@pytest.mark.parametrize(("hosts", "family", "columns"), CASES)
def test_a_fold_is_scored_as_by_a_fit_on_its_training_rows_alone(hosts, family, columns, request):
    X, y, model = problem(family, columns)
    held, weights = LABELS == 1, model["weights"]
    coef, intercept = Reference(X, y, **model | {"weights": weights * ~held}).minimiser(LAMS[-1])
    losses = HALF_DEVIANCE[family.title()](y, X @ coef + intercept + model["offset"])
    for results in request.getfixturevalue(hosts)[0]:
        expected = 2 * np.average(losses[held], weights=weights[held])
        assert results[family, columns]["scores"][1, -1] == pytest.approx(expected, rel=1e-5)


def matrices(text, rows):
    """The shapes in a program's text that hold more than a vector for each strength along one of these `rows`."""
    shapes = {tuple(map(int, shape.split(","))) for shape in re.findall(r"f(?:32|64)\[([\d,]+)\]", text)}
    return {shape for shape in shapes for n in rows if n in shape and math.prod(shape) > n * len(LAMS) * FOLDS}


@pytest.mark.parametrize("hosts", ["one", "two"])
def test_no_device_ever_holds_or_is_sent_the_rows_of_another(hosts, request):
    programs, own = request.getfixturevalue(hosts)[1], ROWS // DEVICES
    collective = re.compile(r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)[-\w]*\(")
    for name, text in programs.items():
        assert not matrices(text, [ROWS]), name
        assert not matrices(" ".join(collective.findall(text)), [own, -(-ROWS // FOLDS)]), name
    everything = "".join(programs.values())
    assert {(own, 23), (own, 301)} <= matrices(everything, [own]) and collective.search(everything)


def test_bad_input_on_one_host_is_refused_on_both(two):
    for results in two[0]:
        refusals = results["refusals"]
        assert refusals["X"] == "X must be finite, but has NaN at row 100, column 7"
        assert refusals["y"] == "y must be finite, but has infinity at index 140"
        assert refusals["lam"].startswith("lam must be the same on every host")
        assert refusals["own y"].startswith("y must be the same on every host")
        assert "must be the same on every host" in refusals["keyword"]


def test_the_hosts_listen_on_loopback_alone(two):
    for results in two[0]:
        assert results["listeners"] and results["listeners"] <= {"127.0.0.1", "::ffff:127.0.0.1"}
