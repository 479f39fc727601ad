import sys

import polars as pl
import pytest

from recsys.batch.jobs import CompleteJob
from recsys.cli import main


def test_batches_hold_whole_sets_in_order():
    job = CompleteJob(limit=1000)
    ids = [f"s{number}" for number in range(2 * job.batch_size + 1)]
    sets = pl.DataFrame({"set_id": ids + ids[::-1], "product_id": "P004"})
    batches = list(job.batches(sets))
    assert [len(batch) for batch in batches] == [2 * job.batch_size, 2 * job.batch_size, 2]
    assert [each for batch in batches for each in dict.fromkeys(batch["set_id"])] == ids


def test_without_the_extra_the_flag_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(sys, "argv", ["recsys", "match", "b", "o.csv", "--ray=local", "--out=m"])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert "pip install 'recsys-sidecar[ray]'" in capsys.readouterr().err
