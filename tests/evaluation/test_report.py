"""The command, and the page that it writes."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import recsys
from recsys.changes import DeleteProduct, UpsertProduct
from recsys.cli import app
from recsys.errors import RecsysError
from recsys.evaluation import charts

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

HOSTILE = '<script>alert("$x$")</script> & {{ 7 * 7 }} $\\nonsense$'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, text):
        return sum(text in each for each in self.texts)


@pytest.fixture(scope="module")
def files(later, tmp_path_factory):
    folder = tmp_path_factory.mktemp("later")
    later.write(folder)
    kinds = ("offers", "impressions", "sets")
    return [part for kind in kinds for part in (f"--{kind}", str(folder / f"{kind}.csv"))]


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def test_the_command_prints_json_and_writes_a_whole_page(bundle_path, files, tmp_path):
    report = tmp_path / "report.html"
    run = evaluate(bundle_path, *files, "--json", "--compare", bundle_path, "--report", report)
    printed, page = json.loads(run.stdout), Page(report.read_text(encoding="utf-8"))
    assert list(printed) == ["matching", "replacement", "selection"]
    for result in printed.values():
        assert result["comparison"]
        for name, each in result["comparison"].items():
            assert each["bundle"] == result["figures"][name]
            assert each["low"] == each["difference"] == each["high"] == 0
        for value in result["figures"].values():
            assert page.count(f"{value:.3f}")
    titles = [
        *("Precision against recall", "Calibration", "Head, tail and cold", "Recall by retriever"),
        *("Feature importance", "Time per stage", "Worst mistakes", "Against the other bundle"),
    ]
    assert {title: page.texts.count(title) for title in titles} == dict.fromkeys(titles, 3)
    assert page.count("match ≥ ")
    assert page.count("By merchant") == page.count("By category") == 1
    assert list(printed["matching"]["slices_by"]) == ["merchant", "category"]
    assert not page.count("blend")
    assert all(link.startswith("#") for link in page.links)


def test_the_command_prints_tables_and_maps_columns(bundle_path, later, tmp_path):
    later.offers.rename({"product_id": "truth"}).write_csv(tmp_path / "offers.csv")
    run = evaluate(bundle_path, "--offers", tmp_path / "offers.csv", "--column", "product_id=truth")
    for text in ("Matching, on 400 offers", "Recall at 95% precision", "lexical", "head"):
        assert text in run.stdout
    assert "by merchant" in run.stdout
    assert later.offers["merchant_id"].mode()[0] in run.stdout


def test_figures_need_nothing_from_the_train_extra(bundle_path, files, tmp_path):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'scipy', 'matplotlib', 'jinja2', 'onnx']))\n"
        "from recsys.cli import main\n"
        "main()"
    )
    command = [sys.executable, "-c", script, "evaluate", bundle_path, *files, "--json"]
    assert len(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)) == 3
    refused = subprocess.run([*command, "--report", tmp_path / "a.html"], capture_output=True)
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert b"pip install 'recsys-sidecar[train]'" in refused.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("offers.csv", "ends in .html"), ("nowhere/a.html", "no folder")]
)
def test_a_report_that_cannot_be_written_is_refused_first(files, tmp_path, name, cause):
    with pytest.raises(RecsysError, match=cause):
        evaluate(tmp_path / "no bundle", *files, "--report", tmp_path / name)


def test_a_worse_bundle_is_compared_on_the_cases_that_both_know(model, live_model, later):
    gone = later.offers["product_id"].drop_nulls().unique(maintain_order=True)[:20]
    renamed = [{"product_id": each, "name": "thing"} for each in model.catalog.ids]
    live_model.apply([*map(UpsertProduct, renamed), *map(DeleteProduct, gone)])
    impressions = later.impressions
    found = recsys.evaluate(model, offers=later.offers, impressions=impressions, compare=live_model)
    assert found["matching"].comparison["top1"].low > 0
    shared = impressions.filter(~pl.col("source_id").is_in(gone.to_list()))
    assert f"on the {len(shared):,} cases that both" in found["replacement"].notes[-1]
    alone = recsys.evaluate(model, impressions=shared)["replacement"].figures["auc"]
    assert found["replacement"].comparison["auc"].bundle == pytest.approx(alone)


def test_names_stay_text(live_model, later, tmp_path):
    wrong = later.offers[:40].with_columns(
        merchant_id=pl.col("merchant_id") + HOSTILE,
        title=pl.col("title") + HOSTILE,
        product_id=pl.lit("<i>"),
    )
    unknown = wrong[:1].with_columns(product_id=pl.lit("<img src=x>"))
    live_model.apply([UpsertProduct({"product_id": "<i>", "name": f"Gnome {HOSTILE}"})])
    found = recsys.evaluate(live_model, offers=pl.concat([wrong, unknown]))
    found.write_report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.count(HOSTILE) > page.count(f"Gnome {HOSTILE} (<i>)") > 0
    assert page.count("<img src=x>")
    assert not {"script", "i", "img"} & set(page.tags)


def test_labels_of_charts_stay_text():
    with charts.chart_style():
        page = Page(charts.importance({"<script>$x$ $\\nonsense$": 0.5}, "MRR"))
    assert page.count("<script>$x$ $\\nonsense$")
    assert "script" not in page.tags


@pytest.mark.parametrize("approved", [True, False])
def test_one_impression_makes_a_page_with_the_blend(live_model, later, tmp_path, approved):
    live_model.replacement.engine.ensembler.weight = lambda attempts: np.tanh(attempts / 50)
    one = later.impressions.filter(approved=approved)[:1]
    recsys.evaluate(live_model, impressions=one).write_report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.count("Times that a pair was shown")
    assert not page.count("Precision against recall")
    assert "nan" not in {text.strip() for text in page.texts}
