"""The manual's links always, and its examples when DEMO names the folder of `recsys demo`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_A_SIDECAR = {"api.md", "clients.md"}  # tests/clients runs these
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def examples(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text()) if kind == language]


@pytest.mark.skipif("DEMO" not in os.environ, reason="slow: .ci/docs runs them")
@pytest.mark.parametrize(
    "page",
    [
        p
        for p in PAGES
        if p.name not in WITH_A_SIDECAR and examples(p, "sh") + examples(p, "python")
    ],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    folder = shutil.copytree(os.environ["DEMO"], tmp_path / "demo")
    for name, text in re.findall(r"```toml\n# (\S+\.toml)\n(.*?)```", page.read_text(), re.DOTALL):
        (folder / name).write_text(text)
    (folder / "examples.py").write_text("\n".join(examples(page, "python")))
    script = "\n".join(["set -e", *examples(page, "sh"), "python examples.py"])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
