"""pip's settings are read by pip itself."""

import os

import pytest
from support.toy import write_files

from stepwatch.errors import UsageError
from stepwatch.sources.environments.pip_settings import read_pip_settings

FILES = {
    "shared/pip/pip.conf": "[global]\nindex-url = http://shared\nproxy = http://shared%20\n",
    "home/.pip/pip.conf": "[global]\nproxy = http://old\n[install]\ntrusted_host = old\n",
    "home/.config/pip/pip.conf": "[global]\ntrusted-host = new\nfind-links =\n  /a\n  /b\n",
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


def test_files_and_variables_are_joined_however_pip_is_set_to_behave(monkeypatch):
    for name in ("PIP_QUIET", "PIP_USER"):
        monkeypatch.setenv(name, "1")
    read = read_pip_settings()
    assert (read.index_url, read.proxy) == ("http://shared", "http://old")
    assert (read.trusted_hosts, read.find_links) == (("old",), ("/a", "/b"))
    assert read.extra_index_urls == ("http://one", "http://two")


def test_an_empty_variable_does_not_hide_a_private_index(monkeypatch, tmp_path):
    sections = "[install]\nindex-url = http://private\n[download]\nindex-url = http://unused\n"
    write_files(tmp_path, {"named.conf": sections + "[global]\nno-index = yes\n"})
    monkeypatch.setenv("PIP_CONFIG_FILE", "named.conf")
    monkeypatch.setenv("PIP_INDEX_URL", "")
    read = read_pip_settings()
    assert (read.index_url, read.no_index) == ("http://private", True)


def test_a_broken_file_is_named(tmp_path):
    write_files(tmp_path, {"home/.pip/pip.conf": "index-url = no section\n"})
    with pytest.raises(UsageError, match=r"\.pip/pip\.conf"):
        read_pip_settings()
