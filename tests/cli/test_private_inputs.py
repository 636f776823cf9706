"""Folders of very many files, with the limits made small."""

import pytest
from support.toy import write_files

from stepwatch.config.suite import SuiteSources
from stepwatch.errors import CannotMeasureError
from stepwatch.measure.isolation import inputs
from stepwatch.measure.isolation.benchmark_files import BenchmarkFiles
from stepwatch.measure.isolation.layout import Copied, Lent


def test_many_files_are_shown_one_by_one_where_a_link_would_not_do(bare, monkeypatch):
    monkeypatch.setattr(inputs, "_LISTED_ENTRIES", {True: 3, False: 3})
    monkeypatch.setattr(inputs, "_ENTRIES_IF_NEEDED", 6)
    bare.commit({"images/.gitkeep": ""})
    counts = {"images/train": 5, "texts": 5, "huge": 7}
    write_files(bare.repo, {f"{name}/{i}": "" for name in counts for i in range(counts[name])})
    suite = SuiteSources([], {}, {}, ["tool images texts huge"], [], (), bare.repo)
    found = inputs.Inputs(BenchmarkFiles(suite), bare.repo, (), lambda: True)

    def kind(name):
        return type(found.entries[f"{bare.repo}/{name}"])

    assert (kind("images/train/4"), kind("texts")) == (Copied, Lent)
    found.allow_writing("Read-only file system: 'texts/index'")
    assert (kind("texts/4"), kind("huge")) == (Copied, Lent)
    with pytest.raises(CannotMeasureError, match="huge, which is too large"):
        found.allow_writing("Read-only file system: 'huge/index'")
