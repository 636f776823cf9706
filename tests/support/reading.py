"""The store that release 0.1 wrote, and the commands that read, called in this process."""

import io
import json
import shutil
from contextlib import redirect_stdout
from pathlib import Path

from stepwatch.cli.main import app
from stepwatch.store.store import Store

FORMAT_1 = Path(__file__).parents[1] / "stores" / "format-1"


def copy_of_format_1(folder):
    return Path(shutil.copytree(FORMAT_1, folder))


def call(*arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as printed:
        assert not app(list(map(str, arguments)), standalone_mode=False)
    return printed.buffer.getvalue().decode()


def detected(folder):
    return json.loads(call("detect", "--results", folder, "--json"))


def read_in_every_way(folder):
    """What `detect` reports, once the other readers have got through as well."""
    call("detect", "--all", "--results", folder)
    call("export", "--results", folder)
    call("publish", "--results", folder, "--out", folder.with_name("site"))
    return detected(folder)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def stored_rounds(folder):
    store = Store(folder)
    return {
        (setting, revision): store.rounds_at(setting, revision)
        for setting, revisions in store.logs.coverage.items()
        for revision in revisions
    }
