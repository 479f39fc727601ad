"""Every test that takes `call` runs through each client. `.ci/clients` adds TypeScript and Go."""

import os
import shlex
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tests.clients.drivers import PYTHON_DRIVERS, call_through, program_driver

PROGRAMS = {
    language: shlex.split(command)
    for language in ("typescript", "go")
    if (command := os.environ.get(f"{language.upper()}_DRIVER"))
}


@pytest.fixture(scope="session", params=[*PYTHON_DRIVERS, *PROGRAMS])
def call(request):
    if request.param in PYTHON_DRIVERS:
        yield partial(call_through, PYTHON_DRIVERS[request.param])
    else:
        with program_driver(PROGRAMS[request.param]) as driver:
            yield partial(call_through, driver)


@pytest.fixture(scope="session")
def socket_folder():
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def identities(tmp_path_factory):
    """The paths of a self-signed `cert` and its `key`, for a server, a client and a stranger."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make certificates")
    folder = tmp_path_factory.mktemp("tls")
    made = {}
    for name in ("server", "client", "stranger"):
        made[name] = {"cert": f"{folder}/{name}.pem", "key": f"{folder}/{name}.key"}
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
            f" -subj /CN={name} -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
            f" -out {name}.pem -keyout {name}.key"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return made
