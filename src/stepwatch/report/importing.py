"""What `import` prints."""

from dataclasses import asdict

from stepwatch.job_results.importing import Imported, ImportedFile
from stepwatch.model.records import JsonObject
from stepwatch.report.wording import counted, plain_text, some_of
from stepwatch.store.files import as_text


def imported_lines(imported: Imported) -> list[str]:
    lines = []
    for file in imported.files:
        lines += [f"{file.path}: {_in_words(file)}", *(f"  {note}" for note in file.notes)]
    lines += imported.notes
    if any(file.added for file in imported.files):
        lines.append(f"They are in {imported.results_dir}, for `stepwatch detect` and `publish`.")
    return [*map(plain_text, lines)]


def refusal(imported: Imported) -> str:
    lines = (f"Nothing was imported from {x.path}: {x.reason}." for x in imported.skipped_files)
    return plain_text("\n".join(lines))


def imported_report(imported: Imported) -> JsonObject:
    return {
        "results": as_text(imported.results_dir),
        "added": sum(file.added for file in imported.files),
        "files": [*map(asdict, imported.files)],
        "skipped_files": [each._asdict() for each in imported.skipped_files],
        "notes": imported.notes,
    }


def _in_words(file: ImportedFile) -> str:
    parts = [
        f"added {counted(file.added, 'value')} of {counted(file.rows, 'row')} at "
        f"{counted(file.revisions, 'revision')} on {some_of(file.machines)}"
        if file.added
        else "added nothing"
    ]
    if file.already_stored:
        parts.append(f"{file.already_stored:,} already stored")
    if file.superseded:
        parts.append(f"{file.superseded:,} superseded by a later run of the same revision")
    if not (file.added or parts[1:]):
        parts.append("it holds no result")
    return "; ".join(parts)
