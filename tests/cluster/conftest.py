import os
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def environment():
    """For every process of these tests. None of them may try an address but loopback."""
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path
        refused = Path(short, "refused")
        refused.touch()
        yield os.environ | {
            "PYTHONPATH": f"{HERE / 'guard'}:{os.environ.get('PYTHONPATH', '')}".rstrip(":"),
            "REFUSED_ADDRESSES": str(refused),
            "RAY_TMPDIR": short,
            "RAY_worker_niceness": "0",  # or they starve on a busy machine
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        assert refused.read_text() == ""


@dataclass
class Cluster:
    address: str
    pid: int

    def processes(self):
        """The command line of each process that this cluster started, by its id."""
        found, waiting = {}, [self.pid]
        while waiting:
            folder = Path("/proc", str(waiting.pop()))
            try:
                found[int(folder.name)] = (folder / "cmdline").read_text()
                for children in folder.glob("task/*/children"):
                    waiting += children.read_text().split()
            except OSError:
                continue  # it has just ended
        return found


@pytest.fixture(scope="module")
def cluster(environment):
    command = [sys.executable, "-P", HERE / "nodes.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as nodes:
        address = nodes.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield Cluster(address, nodes.pid)
