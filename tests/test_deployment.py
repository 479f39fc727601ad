"""The deployment examples agree with the settings, and version ranges with what was tested."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version
from typer import Typer
from typer.main import get_command

from recsys_server.commands.sidecar import serve

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"


@pytest.mark.parametrize("example", ["Dockerfile", "kubernetes.yaml", "recsys.service"])
def test_an_example_sets_only_variables_that_are_read(example):
    app = Typer()
    app.command()(serve)
    known = {each.envvar for each in get_command(app).params} | {"RECSYS_THREADS"}
    assert set() < set(re.findall(r"RECSYS_\w+", (DEPLOY / example).read_text())) <= known


def test_the_pod_can_write_where_it_must_and_be_probed():
    pod = yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    [sidecar] = pod["initContainers"]
    writable = {each["mountPath"] for each in sidecar["volumeMounts"] if not each.get("readOnly")}
    assert writable >= {"/tmp", "/run/recsys", "/var/lib/recsys"}
    variables = {each["name"]: each["value"] for each in sidecar["env"]}
    for probe in ("startupProbe", "livenessProbe"):
        assert variables["RECSYS_HEALTH_LISTEN"] == f"0.0.0.0:{sidecar[probe]['grpc']['port']}"


def test_the_image_installs_the_tested_versions():
    assert "-c /src/constraints.txt" in (DEPLOY / "Dockerfile").read_text()
    assert "!constraints.txt" in (DEPLOY / "Dockerfile.dockerignore").read_text().split()


@pytest.mark.parametrize(("extra", "name"), [("ray", "ray"), ("train", "torch")])
def test_a_library_whose_internals_matter_ends_at_the_tested_minor_version(extra, name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["optional-dependencies"][extra])
    [allowed] = [each.specifier for each in requirements if each.name == name]
    tested = Version(re.search(rf"\n{name}==(.+)", (ROOT / "constraints.txt").read_text())[1])
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
