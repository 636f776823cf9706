"""The static site. It works from disk and loads nothing from another host. See docs/site.md."""
