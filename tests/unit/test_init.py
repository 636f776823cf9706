"""What `init` works out from a clone."""

from stepwatch.sources.git.checkout import web_address


def test_remotes_become_web_addresses():
    page = "https://example.invalid/a/b"
    remotes = [f"{page}.git", "git@example.invalid:a/b.git", "ssh://git@example.invalid:22/a/b/"]
    assert set(map(web_address, remotes)) == {page}
    assert web_address("/srv/git/b.git") is None
