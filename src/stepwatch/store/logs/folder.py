"""The logs of a results folder, each read once for as long as it stays the same."""

from collections.abc import Iterator
from pathlib import Path

from stepwatch.parallel import map_in_parallel
from stepwatch.store.files import Signature, signature_of
from stepwatch.store.limits import UNUSABLE
from stepwatch.store.log import LOG_PATTERN
from stepwatch.store.logs.cache import WORTH_CACHING, LogCache
from stepwatch.store.logs.index import LogIndex
from stepwatch.store.logs.segment import Segment, derive, open_segment
from stepwatch.store.masking import Declared, StoreMasker

_BYTES_PER_WORKER = 20_000_000  # With fewer, a fork costs more than it saves.


class LogFolder:
    def __init__(self, results_dir: Path, cache: LogCache, workers: int = 1) -> None:
        self._results_dir, self._cache, self._workers = results_dir, cache, workers
        self._signatures: dict[Path, Signature] = {}
        self._logs: dict[Path, Segment | str] = {}
        self.masker, self.index = StoreMasker(Declared()), LogIndex({})
        self.refresh()

    def refresh(self) -> None:
        """Take in the logs that are new or have grown, whoever wrote them.

        A deadline may interrupt this anywhere, so the index is replaced only once it is whole.
        """
        found = {path: signature_of(path) for path in sorted(self._results_dir.glob(LOG_PATTERN))}
        if found != self._signatures:
            changed = {
                path: now for path, now in found.items() if now != self._signatures.get(path)
            }
            kept = {path: each for path, each in self._logs.items() if path in found}
            logs = kept | dict(self._open(changed))
            # Masked only now, so that the cache outlasts a token that changes with every job.
            usable = {
                path: each for path, each in sorted(logs.items()) if isinstance(each, Segment)
            }
            masker = StoreMasker(Declared.in_logs(usable.values()))
            index = LogIndex(logs | {path: masker.segment(each) for path, each in usable.items()})
            self._logs, self.masker, self.index, self._signatures = logs, masker, index, found

    def with_evidence(self) -> list[Signature]:
        """The signatures of the logs, but for the latest nights that found nothing to do."""

        def idle_since(log: Segment | str) -> int:
            if isinstance(log, str) or log.coverage:
                return 0
            is_idle = all(entry.batch or entry.watch for entry in log.entries)
            return is_idle * next((x.batch.started for x in log.entries if x.batch), 0) * 10**6

        logs = [(self._signatures[path], idle_since(log)) for path, log in self._logs.items()]
        last = max((signature.modified for signature, since in logs if not since), default=0)
        return sorted(signature for signature, since in logs if since <= last)

    def _open(self, logs: dict[Path, Signature]) -> Iterator[tuple[Path, Segment | str]]:
        def derived(path: Path) -> tuple[bytes, bytes | None] | str:
            try:
                return derive(path, logs[path], self._cache)
            except UNUSABLE as error:
                return str(error)

        lacking = []
        for path, signature in logs.items():
            if summary := self._cache.read(path, signature, "summary"):
                yield path, open_segment(path, signature, self._cache, summary)
            else:
                lacking.append(path)
        sizes = [logs[path].size for path in lacking]
        workers = min(self._workers, sum(sizes) // _BYTES_PER_WORKER)
        for path, parts in zip(lacking, map_in_parallel(derived, lacking, workers), strict=True):
            if isinstance(parts, str):
                yield path, parts
            else:
                yield path, open_segment(path, logs[path], self._cache, *parts)
        if max(sizes, default=0) >= WORTH_CACHING:
            self._cache.tidy([*self._results_dir.glob(LOG_PATTERN)])
