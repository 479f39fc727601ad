"""Faults in installed distributions are named, and harm only what needs them."""

import sys

import pytest

import recsys
from recsys.cli import main
from recsys.errors import ConfigError, PluginError

SCORER = """
from recsys.api import Scorer, hookimpl

class Mine(Scorer):
    name = "mine"
    features = ("one",)

    def score(self, queries, candidates):
        return candidates.items[:, None]

@hookimpl
def recsys_scorers():
    return [Mine]
"""
PRESET = "\n@hookimpl\ndef recsys_presets():\n    return {%r: {'default': {}}}"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a module and its metadata where Python finds them, as pip would."""

    def install(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        metadata = tmp_path / f"{name}-1.2.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1.2\n")
        (metadata / "entry_points.txt").write_text(f"[recsys]\nplugins = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def command(monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["recsys", "plugins", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *(" ".join(text.split()) for text in capsys.readouterr())

    return command


def train_with(shop, scorer):
    stages = {"retrievers": ["taxonomy"], "scorers": [scorer]}
    return recsys.train(shop.products, only="replacement", config={"replacement": stages})


def test_the_list_has_kinds_origins_and_options(install, command):
    install("acme", SCORER)
    status, out, errors = command()
    assert (status, errors) == (0, "")
    assert "mine scorer matching acme 1.2" in out
    assert "encoder = (required)" in out
    assert "selection pooled-set recsys-sidecar" in out


def test_one_plugin_is_described(command):
    status, out, _ = command("mean")
    assert status == 0
    assert "The mean of the items' vectors." in out
    assert "lexical" not in out
    assert "Did you mean 'lexical'?" in command("lexicl")[2]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_library", "No module named 'absent_library'"),
        (SCORER.replace("recsys_scorers", "recsys_scorer"), "unknown hook 'recsys_scorer'"),
        (SCORER.replace("recsys_scorers", "recsys_filters"), "is not a subclass of Filter"),
        (SCORER.replace('name = "mine"', ""), "Mine needs a `name`"),
        (SCORER.replace('"mine"', '"../mine"'), "Mine needs a `name`"),
        (SCORER.replace("def score", "def scores"), "Mine lacks the method `score`"),
        (SCORER.replace('("one",)', '("one")'), "Mine.features must be a tuple"),
        (SCORER + "Mine.Options = dict", "Mine.Options is not a subclass"),
        (SCORER + "Mine.pipelines = ['matchng']", "Did you mean 'matching'?"),
        (SCORER + PRESET % "selecton", "Did you mean 'selection'?"),
        (SCORER + PRESET % "matching", "recsys-sidecar has a matching preset named 'default'"),
    ],
    ids=lambda value: value[:30].strip(),
)
def test_a_broken_distribution_is_named_and_the_rest_work(install, command, shop, source, cause):
    install("acme", source)
    status, out, errors = command()
    assert status == 1
    assert errors.startswith("Error: acme failed to load")
    assert cause in errors
    assert "lexical" in out
    assert "acme" not in out
    with pytest.raises(ConfigError, match=r"no scorer named 'mine'.*acme failed to load"):
        train_with(shop, "mine")


def test_a_broken_distribution_does_not_stop_a_bundle(install, bundle_path):
    install("acme", "raise RuntimeError")
    (answer,) = recsys.load(bundle_path).replacement.replace([recsys.ReplacementRequest("P004")])
    assert answer.substitutes


def test_a_clash_names_both_distributions(install, command, shop):
    install("acme", SCORER)
    install("zenith", SCORER)
    message = "acme and zenith both have a plugin named 'mine'"
    assert command()[::2] == (1, f"Error: {message}")
    with pytest.raises(ConfigError, match=message):
        train_with(shop, "mine")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("del Mine.features", "'mine' of acme is a scorer, and must name its `features`"),
        ("Mine.setup = lambda self: 1 / 0", "'mine' of acme raised ZeroDivisionError in setup"),
    ],
)
def test_a_plugin_that_cannot_be_built_is_named(install, shop, fault, message):
    install("acme", SCORER + fault)
    with pytest.raises(PluginError, match=message):
        train_with(shop, "mine")
