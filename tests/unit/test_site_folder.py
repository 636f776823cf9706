"""A site's folder is replaced whole or not at all."""

import pytest

from stepwatch.report.site.folder import replacing


def test_a_failed_publish_leaves_the_old_site(tmp_path):
    site = tmp_path / "site"
    with replacing(site) as new:
        (new / "index.html").write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(site) as new:
        (new / "index.html").write_text("new")
        raise OSError("disk full")
    assert (site / "index.html").read_text() == "old"
    assert list(tmp_path.iterdir()) == [site]
