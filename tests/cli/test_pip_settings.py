"""pip's settings are read as pip itself reads them."""

import os
import sys

import pytest
from support.toy import write_files

from stepwatch.errors import UsageError
from stepwatch.sources.environments.pip_settings import read_pip_settings

FILES = {
    "shared/pip/pip.conf": "[global]\nindex-url = http://shared\nproxy = http://shared%20\n",
    "home/.pip/pip.conf": "[global]\nproxy = http://old\n[install]\ntrusted_host = old\n",
    "home/.config/pip/pip.conf": "[global]\ntrusted-host = new\nfind-links =\n  /a\n  /b\n",
    "named.conf": "[download]\nindex-url = http://unused\n[global]\nno-index = yes\n",
}


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    write_files(tmp_path, FILES)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "shared"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://one http://two")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("named", [None, "named.conf", os.devnull])
def test_the_files_give_what_pip_lists(monkeypatch, named):
    if named:
        monkeypatch.setenv("PIP_CONFIG_FILE", named)
    read = read_pip_settings()
    assert read.extra_index_urls == ("http://one", "http://two")
    monkeypatch.setattr(sys, "platform", "darwin")  # There pip is asked.
    assert read == read_pip_settings()


def test_an_empty_variable_does_not_hide_a_private_index(monkeypatch, tmp_path):
    write_files(tmp_path, {"named.conf": "[install]\nindex-url = http://private\n"})
    monkeypatch.setenv("PIP_CONFIG_FILE", "named.conf")
    monkeypatch.setenv("PIP_INDEX_URL", "")
    assert read_pip_settings().index_url == "http://private"


def test_a_broken_file_is_named(tmp_path):
    write_files(tmp_path, {"home/.pip/pip.conf": "index-url = no section\n"})
    with pytest.raises(UsageError, match=r"\.pip/pip\.conf"):
        read_pip_settings()
