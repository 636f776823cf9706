"""What child processes do not inherit."""

import os

import pytest

from stepwatch.sources.commands import inherited_variables


@pytest.mark.parametrize(("key", "kept"), [("safe.directory", True), ("http.extraHeader", False)])
def test_settings_for_git_are_withheld_together_if_one_is_a_credential(monkeypatch, key, kept):
    settings = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": "x"}
    monkeypatch.setattr(os, "environ", settings)
    assert inherited_variables() == (settings if kept else {})
