"""A cache that outlives an upgrade must never give the old answers, nor fail a kernel."""

import errno
import importlib
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from recsys.compute import kernels

IMPORTS = """
from enum import IntEnum
from typing import NamedTuple
import numpy as np
from numba.extending import register_jitable
from recsys.api import kernel
"""
CALLER = """
import upgraded.other
from upgraded.other import *

@kernel
def answer(given):
    return {}
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    (tmp_path / "upgraded").mkdir()
    yield tmp_path / "upgraded"
    forget()


def forget():
    for name in ("upgraded", "upgraded.other", "upgraded.caller"):
        sys.modules.pop(name, None)


@pytest.fixture
def start(package):
    """Installs a kernel and the file that it uses, and runs it as a new process would."""

    def started(expression, other="", given="0"):
        (package / "other.py").write_text(IMPORTS + other)
        (package / "caller.py").write_text(CALLER.format(expression))
        forget()
        importlib.invalidate_caches()
        caller = importlib.import_module("upgraded.caller")
        answer = caller.answer(eval(given, vars(caller)))
        return answer, "cached" if caller.answer.stats.cache_hits else "compiled"

    return started


@pytest.mark.parametrize(
    ("expression", "other"),
    [
        ("callee()", "@kernel\ndef callee(): return {}"),
        ("callee()", "LIMIT = {}\n@kernel\ndef callee(): return LIMIT"),
        ("callee()", "@register_jitable\ndef callee(): return {}"),
        ("LIMIT", "LIMIT = {}"),
        ("upgraded.other.LIMIT", "LIMIT = {}"),
        ("TABLE[1500]", "TABLE = np.zeros(3000); TABLE[1500] = {}"),
        ("Kind.PACK.value", "class Kind(IntEnum): PACK = {}"),
    ],
)
def test_a_change_in_another_file_is_compiled_in(start, expression, other):
    assert start(expression, other.format(1)) == (1, "compiled")
    assert start(expression, other.format(1)) == (1, "cached")
    assert start(expression, other.format(2)) == (2, "compiled")


def test_an_arguments_class_may_change_or_go(start):
    for name, fields in [("Span", "start end"), ("Span", "end start"), ("Range", "start end")]:
        other = f"from collections import namedtuple\n{name} = namedtuple({name!r}, {fields!r})"
        assert start("given.end", other, f"{name}(start=1, end=2)") == (2, "compiled")


def test_the_compilers_options_count(start, monkeypatch):
    assert start("1 / given")[0] == float("inf")
    monkeypatch.setitem(kernels._OPTIONS, "error_model", "python")
    with pytest.raises(ZeroDivisionError):
        start("1 / given")


def test_an_upgrade_on_a_full_disk_leaves_no_old_code_in_use(start, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    start("1")
    with monkeypatch.context() as patch:  # the index is small enough to fit, but not the code
        patch.setattr(IndexDataCacheFile, "_save_data", full)
        assert start("20") == (20, "compiled")
    assert start("20") == (20, "compiled")
    assert start("20") == (20, "cached")


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_written_again(start, tmp_path, files):
    start("1")
    [damaged] = tmp_path.rglob(files)
    damaged.write_bytes(damaged.read_bytes()[:40])
    assert start("1") == (1, "compiled")
    assert start("1") == (1, "cached")


def test_kernels_run_where_no_cache_can_be_made(start, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert start("1") == start("1") == (1, "compiled")
