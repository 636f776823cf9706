"""The manual's first example, on the real releases."""

from support.example_project import file_on_the_page, says_as_shown, shown


def test_the_slow_script_is_traced_to_its_release_and_function(toy):
    toy.folder = toy.root / "empty"
    toy.folder.mkdir()
    (toy.folder / "repro.py").write_text(file_on_the_page("repro.py"))
    said = toy.stepwatch(*shown("bisect")[0]).stdout
    says_as_shown(said, "bisect", "Found in 0.29.0 → 0.32.0: 0.32.0.", "clear_device_cache (")
