import base64
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from regjax.cli import main

SCRIPT, MONEY, TARGET = "<script>alert(1)</script>", r"$\bad{$ {{ 7 }}" + "\x1b[2J 面積", '"><img src=x>'
N = 100
random = np.random.default_rng(0)
X = pd.DataFrame({SCRIPT: random.normal(size=N), MONEY: random.normal(size=N), "town": ["</td>&amp;", "=B"] * 50})
ETA = 2 * X[SCRIPT] + X[MONEY] + random.normal(0, 0.5, N)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        self.text += " " * (tag in ("th", "td"))


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def report(frame, *options):
        frame.to_csv("data.csv", index=False)
        arguments = ["fit", "data.csv", "-t", TARGET, "--no-cache", "--json", "--hold-out", "0.2", *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        record = json.loads(result.stdout)
        return record, Page(record["report"])

    return report


def test_the_report_is_self_contained_holds_the_result_and_keeps_names_as_text(report):
    frame = pd.concat([X.assign(**{TARGET: ETA}), X[:1]])
    Path("regjax-output").mkdir()
    Path("regjax-output/report.html").write_text("mine")
    record, page = report(frame, "--drop-missing", "--budget", "2", "--resamples", "10", "--overwrite")
    assert Path("regjax-output/report.html").read_text() == "mine"
    assert not page.tags & {"script", "link", "a"}
    assert len(page.links) == 3
    visible = MONEY.replace("\x1b", r"\x1b")
    for text in (
        f"A model of {TARGET}",
        f"It leans most on {SCRIPT}, {visible}",
        "town=</td>&amp;",
        f"{SCRIPT} 100% yes",
    ):
        assert text in page.text
    assert "Left out 1 of 101 rows for missing values" in page.text
    assert f"{record['coef'][SCRIPT]:.3f}" in page.text
    assert "{score:.3f} ± {se:.3f}".format(**record["test"]["scores"]["mae"]) in page.text
    drawings = [base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")) for link in page.links]
    assert {SCRIPT, visible} <= set(ElementTree.fromstring(drawings[-1]).itertext())


def test_a_multinomial_report_has_a_column_for_each_class(report):
    y = np.array([30, 10, 20])[np.digitize(ETA, [-1, 1])]
    record, page = report(X.assign(**{TARGET: y}), "--loss", "multinomial", "--no-figures", "--report", "a.html")
    assert record["classes"] == [10, 20, 30]
    assert np.argsort(record["coef"][SCRIPT]).tolist() == [2, 0, 1]
    assert "Typical step 10 20 30" in page.text
    assert f"{record['test']['scores']['misclassification']['score']:.1%}" in page.text


def test_a_cox_report_gives_hazard_ratios_and_the_concordance(report):
    frame = X.assign(**{TARGET: np.exp(-ETA), "died": np.arange(N) % 4 > 0})
    record, page = report(frame, "--event", "died", "--no-figures", "--report", "a.html")
    assert record["test"]["scores"]["concordance"]["score"] > 0.8
    assert record["test"]["scores"]["concordance"]["baseline"] == pytest.approx(0.5)
    assert "Lasso, Cox loss" in page.text
    assert "multiplies the hazard of died" in page.text
    assert "ends in died 60 times" in page.text
