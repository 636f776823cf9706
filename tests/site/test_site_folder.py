"""Which projects `publish` takes, and what it does to the folder that it is given."""

from support.toy import write_files

from stepwatch.report.links import incident_path
from stepwatch.report.site.folder import replacing
from stepwatch.store.log import BatchLog


def test_publish_replaces_only_its_own_folder(store):
    toy = store.toy
    assert "no results" in toy.error("publish", status=2)
    store.write(0, {"time_a": 1})
    write_files(toy.folder, {"mine/notes.txt": "keep"})
    assert "did not write" in toy.error("publish", "--out", "mine", status=2)
    assert (toy.folder / "mine/notes.txt").read_text() == "keep"

    site = toy.folder / "stepwatch-site"
    with replacing(site) as new:
        (new / "stale.html").write_text("")
    assert toy.json("publish")["site"] == str(site)
    assert not (site / "stale.html").exists()
    assert "Nothing to compare yet" in (site / "index.html").read_text()


def test_a_listed_project_is_published_alone_or_with_a_root_that_has_no_results(store):
    toy, name = store.toy, "../My Lib"
    toy.configure(stepwatch={"projects": {name: "lib/asv.conf.json"}})
    write_files(toy.folder, {"lib/asv.conf.json": "{}"})
    store.folder = toy.folder / "lib/results"
    for index in range(12):
        store.write(index, {"track_a": 1 + (index > 5)})
    (incident,) = store.incidents()
    for arguments, folder in [((), toy.folder), (("--project", name), toy.folder / "lib")]:
        toy.stepwatch("publish", *arguments)
        page = folder / "stepwatch-site" / incident_path(name, incident["id"])
        assert page.resolve().parent.parent.name == "incidents"
        assert f"bisect {incident['id']} --project &#39;{name}&#39;" in page.read_text()


def test_a_project_with_only_an_empty_log_holds_up_no_other(store):
    toy = store.toy
    toy.configure(stepwatch={"projects": {"lib": "lib/asv.conf.json"}})
    write_files(toy.folder, {"lib/asv.conf.json": "{}"})
    BatchLog(toy.folder / "lib/results", "box", "lib", {}).begin()
    store.write(0, {"time_a": 1})
    assert toy.json("publish")["site"] == str(toy.folder / "stepwatch-site")
    assert toy.json("notify", "--dry-run")["sent"] == []
    assert "no results" in toy.error("publish", "--project", "lib", status=2)


def test_a_site_is_built_when_every_result_is_a_failure(store):
    for index in range(3):
        store.write(index, {"time_a": None})
    store.toy.stepwatch("publish")
    assert "1 failing" in (store.toy.folder / "stepwatch-site/index.html").read_text()
