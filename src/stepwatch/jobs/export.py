"""`stepwatch export`: a store as CSV or Parquet."""

import sys
from pathlib import Path

from stepwatch.errors import UsageError
from stepwatch.jobs.detect import Results, warn_of_skipped_files
from stepwatch.report.export import tidy_table, write_csv, write_parquet

_FORMATS = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}


def export(results: Results, out: Path | None, format: str | None) -> int:
    """CSV goes to standard output if there is no `out`. Returns the number of rows."""
    format = format or (_FORMATS.get(out.suffix.lower()) if out else "csv")
    if format is None:
        raise UsageError(f"Cannot tell the format of {out}. End it in .csv or .parquet.")
    if format == "parquet" and not out:
        raise UsageError("Parquet is written to a file. Name one with --out FILE.")
    if out and out.is_dir():
        raise UsageError(f"{out} is a folder. Name a file, such as {out / f'results.{format}'}.")
    table, timeline = results.read()
    warn_of_skipped_files(table.history)
    frame = tidy_table(table, timeline)
    if out and format == "parquet":
        write_parquet(frame, out)
    else:
        # As bytes, or Windows would lose the names that its code page lacks.
        sys.stdout.buffer.write((write_csv(frame, out) or "").encode())
    return len(frame)
