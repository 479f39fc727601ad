import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from recsys.batch.jobs import MatchJob, ReplaceJob, run_job
from recsys.errors import RecsysError
from recsys.tables import write_table

pytestmark = pytest.mark.skipif(
    not find_spec("ray") or sys.platform != "linux", reason="needs the ray extra, and /proc"
)
RECSYS = Path(sys.executable).with_name("recsys")
FEEDS = 10


@contextmanager
def started(environment, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([RECSYS, *map(str, arguments)], env=environment, **pipes) as command:
        try:
            yield command
        finally:
            command.kill()


def finished(environment, *arguments, status=0):
    with started(environment, *arguments) as command:
        return messages(command, status)


def messages(command, status=0):
    """What the command wrote to standard error, but for Ray's note of its log level."""
    _, errors = command.communicate(timeout=600)
    assert command.returncode == status, errors
    return re.sub(r".*Set ray log level.*\n", "", errors)


def drafted(out):
    return list(out.parent.glob(f".{out.name}.*/*.parquet"))


def wait_for_a_part(command, out):
    while not drafted(out):
        assert command.poll() is None, command.stderr.read()
        time.sleep(0.01)


def assert_same_rows(out, expected, order=None):
    found = pl.read_parquet(out)
    if order:
        found, expected = found.sort(order), expected.sort(order)
    assert_frame_equal(found, expected, abs_tol=1e-5)
    assert (out / "_SUCCESS").exists()
    assert not drafted(out)


@pytest.fixture(scope="module")
def feeds(shop, tmp_path_factory):
    """Files of several formats. The last has two batches, and a column that the others lack."""
    folder = tmp_path_factory.mktemp("feeds")
    (folder / "_SUCCESS").touch()
    for number in range(FEEDS):
        last = number == FEEDS - 1
        offers = pl.concat([shop.offers] * (7 if last else 1)).with_columns(
            offer_id=pl.format("00{}-{}", number, pl.int_range(pl.len()))
        )
        offers = offers.with_columns(sku="offer_id") if last else offers
        extension = ("csv", "parquet", "jsonl", "tsv.gz")[number % 4]
        write_table(offers, folder / f"{number}.{extension}")
    return folder


def test_killed_workers_lose_and_repeat_no_row(
    cluster, environment, bundle_path, model, feeds, tmp_path
):
    bundle, out = shutil.copytree(bundle_path, tmp_path / "bundle"), tmp_path / "matches"
    arguments = ("match", bundle, feeds, "--ray", cluster.address, "--out", out)
    with started(environment, *arguments) as command:
        wait_for_a_part(command, out)
        shutil.rmtree(bundle)  # so the workers that take over cannot read it from a disk
        workers = [pid for pid, name in cluster.processes().items() if "MapWorker" in name]
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        assert len(workers) >= 2
        assert len(drafted(out)) < FEEDS
        assert not out.exists()
        assert messages(command) == ""
    expected = [model.match(file) for file in sorted(feeds.glob("[0-9]*"))]
    assert_same_rows(out, pl.concat(expected, how="diagonal"))


def test_a_set_stays_whole_across_files(cluster, environment, bundle_path, model, shop, tmp_path):
    sets = shop.sets.head(3000).sample(fraction=1, shuffle=True, seed=0)
    for number, part in enumerate([*sets.iter_slices(1000), sets.clear()]):
        write_table(part, tmp_path / f"sets-{number}.csv")
    out = tmp_path / "suggestions"
    source = tmp_path / "sets-*.csv"
    arguments = (bundle_path, source, "--limit", 3, "--ray", cluster.address, "--out", out)
    assert finished(environment, "complete", *arguments) == ""
    assert_same_rows(out, model.complete(sets, limit=3), ["set_id", "rank"])


def test_the_whole_table_of_substitutes(cluster, environment, bundle_path, model, tmp_path):
    out = tmp_path / "weekly"
    finished(environment, "replace", bundle_path, "--ray", cluster.address, "--out", out)
    run_job(ReplaceJob(), model, None, tmp_path / "plain.parquet", {}, pytest.fail)
    assert_same_rows(out, pl.read_parquet(tmp_path / "plain.parquet"))


def test_local_reports_requests_that_have_no_answer(environment, bundle_path, model, tmp_path):
    requests, out = tmp_path / "requests.csv", tmp_path / "substitutes"
    requests.write_text("item\nP004\nnowhere\nP002\n")
    arguments = (requests, "--column", "source_id=item", "--ray", "local", "--out", out)
    errors = finished(environment, "replace", bundle_path, *arguments)
    assert errors.count("Warning: no substitutes for 'nowhere'") == 1
    assert_same_rows(out, model.replace(requests, columns={"source_id": "item"}))


def test_a_bad_file_leaves_no_output(cluster, environment, bundle_path, tmp_path):
    (tmp_path / "a.csv").write_text("offer_id,title\n1,milk\n")
    (tmp_path / "b.csv").write_text("offer_id,title\n2,milk\n,tea\n")
    arguments = (tmp_path / "*.csv", "--ray", cluster.address, "--out", tmp_path / "matches")
    errors = finished(environment, "match", bundle_path, *arguments, status=1)
    assert errors.startswith(f"Error: {tmp_path / 'b.csv'}, line 3")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv"]


def test_a_killed_command_leaves_no_output(cluster, environment, bundle_path, feeds, tmp_path):
    out = tmp_path / "matches"
    arguments = ("match", bundle_path, feeds, "--ray", cluster.address, "--out", out)
    with started(environment, *arguments) as command:
        wait_for_a_part(command, out)
    assert command.returncode == -signal.SIGKILL
    assert not out.exists()
    assert not list(tmp_path.glob(".*/_SUCCESS"))


def test_an_address_without_ray_is_named(environment, bundle_path, feeds, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        arguments = (feeds, "--ray", address, "--out", tmp_path / "matches")
        errors = finished(environment, "match", bundle_path, *arguments, status=1)
    assert errors.startswith(f"Error: cannot join Ray at {address}")


def test_the_cluster_keeps_to_loopback(cluster):
    processes, sockets = cluster.processes(), set()
    for pid in processes:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                sockets.add(str(descriptor.readlink()))
    tables = [path.read_text().splitlines()[1:] for path in Path("/proc/net").glob("[tu][cd]p*")]
    rows = [line.split() for lines in tables for line in lines]
    hosts = {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in sockets}
    assert hosts
    assert hosts <= {"0100007F", "0" * 16 + "FFFF00000100007F", "0" * 24 + "01000000"}
    assert sum("raylet/raylet" in name.split("\0")[0] for name in processes.values()) == 2
    assert not any("dashboard.py" in name for name in processes.values())


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("*.tsv", "new", "there are no such files"),
        ("a.csv", ".", "exists already"),
        ("a.csv", "no/new", "cannot be written"),
        ("a.csv", "new", "takes local, auto or the head's HOST:PORT"),
    ],
)
def test_mistakes_are_named_before_ray_starts(bundle_path, tmp_path, source, out, message):
    from recsys.batch.cluster.run import run_on_ray

    (tmp_path / "a.csv").write_text("offer_id,title\n1,milk\n")
    with pytest.raises(RecsysError, match=message):
        run_on_ray(
            MatchJob(), bundle_path, tmp_path / source, tmp_path / out, {}, print, "nonsense"
        )
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
