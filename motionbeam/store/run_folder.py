"""The run folder: tables of keyed files, and the rules for replacing them.

A file's name is the key of the work in it. A folder holds only the files of the current job;
others wait under `superseded/` until they match again or are cleaned away.
"""

import contextlib
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import yaml

from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import locate, redact
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.storage_errors import explaining_storage_errors, is_storage_error, retried
from motionbeam.schemas.tables import FORMAT_VERSION, TABLES
from motionbeam.store import files, parquet
from motionbeam.store.keys import KEYED_NAME, digest
from motionbeam.store.lock import lock_run
from motionbeam.store.places import lineage

LEARNT_TABLES = ("vectors", "predictions", "timeline", "window_vectors", "events")
MARKER, SUPERSEDED = "motionbeam.json", "superseded"
DETECTOR_FOLDER = "models/detector"
TRUTH = "cache/truth"  # a small table: the annotations behind metrics.json
REPORT_NAMES = ("report.html", "motionbeam-report.html")  # the second if the first is the user's
_REPORT_START = b'<!doctype html>\n<html lang="en" data-made-by="motionbeam">\n'
RESERVED = {*TABLES, SUPERSEDED, "cache", "job", "models", "config.yaml", "metrics.json"}
# The jobs that may go on in a folder that has this under models/. The first is what trains it.
_JOBS_BY_MODEL = {"classifier.json": ("recognize", "extract"), "detector": ("train-detector",)}


class RunFolder:
    """`job` is the command that is to put its results here, if any."""

    def __init__(self, url: str | os.PathLike[str], job: str | None = None) -> None:
        try:
            self.url = files.absolute(os.fspath(url))
        except (ImportError, ValueError) as error:  # an unknown protocol, or its package is absent
            raise UsageError(f"cannot use {url}: {error}") from None
        self._job = job
        self._check_claim: Callable[[], None] = lambda: None
        self._may_have_report = True

    def __str__(self) -> str:
        return redact(self.url)

    def path(self, *parts: str) -> str:
        return posixpath.join(self.url, *parts)

    def require(self) -> None:
        """Raise UsageError unless this is a run folder that this release can read."""
        with explaining_storage_errors():
            if not files.exists(self.path(MARKER)):
                raise UsageError(f"{self} is not a run folder; give the --out of an earlier job")
            try:
                description = files.read_json(self.path(MARKER))
            except ValueError:
                description = None
        check_format_version(description, str(self))

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the folder for a job, and clear away the files that are left half written."""
        with self.lock():
            self._may_have_report = True
            self._remove_partial_files()  # a killed job's, which may be what fills the disk
            try:
                yield
            finally:
                self._remove_partial_files()  # those of crashed or stopped workers

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Create the folder if need be, keep jobs out, and explain storage's failures."""
        self.create()
        with explaining_storage_errors(), lock_run(self.url) as self._check_claim:
            yield

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """A worker gets the folder, but not the launcher's hold on it."""
        return RunFolder, (self.url,)

    def create(self) -> None:
        """Make this a run folder, or raise UsageError unless it is one that can be used."""
        try:
            names = files.list_names(self.url)
            if MARKER not in names:
                if clashes := sorted(names & RESERVED):
                    raise UsageError(
                        f"{self} holds '{clashes[0]}', which motionbeam did not make and would "
                        "write to; give another --out"
                    )
                require_outside_runs(self.url)
                files.write_json(self.path(MARKER), {"format_version": FORMAT_VERSION})
            elif self._job and "models" in names:
                self._protect_training()
        except Exception as error:
            if not is_storage_error(error):
                raise
            cause = getattr(error, "strerror", None) or error
            raise UsageError(
                f"cannot make a run folder at {self}: {cause}; fix that, or give another --out"
            ) from None
        self.require()

    def _protect_training(self) -> None:
        """Another kind of job would set aside the videos and scores that go with a model."""
        models = files.list_names(self.path("models"))
        owners = [jobs for name, jobs in _JOBS_BY_MODEL.items() if name in models]
        if owners and not any(self._job in jobs for jobs in owners):
            raise UsageError(
                f"{self} holds a model and the results of `{owners[0][0]}`, which `{self._job}` "
                "would replace; give another --out"
            )

    def _remove_partial_files(self) -> None:
        if files.is_local(self.url):  # other sub-folders may be other runs, at work now
            below = (Path(self.url, name).rglob(files.PARTIAL_GLOB) for name in RESERVED)
            for partial in itertools.chain(Path(self.url).glob(files.PARTIAL_GLOB), *below):
                partial.unlink(missing_ok=True)

    def names(self, folder: str) -> set[str]:
        """The keyed files in a folder. Anything else there is the user's, and is left alone."""
        names = files.list_names(self.path(folder))
        return {name for name in names if re.fullmatch(KEYED_NAME, name)}

    def find(self, folders: Iterable[str]) -> tuple[set[str], set[str]]:
        """The URLs of the keyed files in some folders, and those that their superseded ones had."""
        present, aside = set[str](), set[str]()
        for folder in folders:
            start = self.path(folder, "")
            present.update(start + name for name in self.names(folder))
            aside.update(start + name for name in self.names(f"{SUPERSEDED}/{folder}"))
        return present, aside

    def set_aside(self, urls: Iterable[str]) -> None:
        """Move any of these files that exist to `superseded/`."""
        urls = list(urls)
        self._move(urls, [self._place_aside(url) for url in urls], urls)

    def bring_back(self, urls: Collection[str]) -> None:
        self._move([self._place_aside(url) for url in urls], list(urls), urls)

    def _place_aside(self, url: str) -> str:
        return self.path(SUPERSEDED, url.removeprefix(self.path("")))

    def _move(self, sources: list[str], targets: list[str], changed: Iterable[str]) -> None:
        self._check_claim()
        if any(url.startswith(tuple(self.path(name, "") for name in TABLES)) for url in changed):
            self._withdraw_report()
        files.in_parallel(files.move, sources, targets)

    def arrange(self, folder: str, wanted: Collection[str] = ()) -> set[str]:
        """Set aside the files that are not `wanted`, bring back those that are, and list those."""
        present, wanted = self.names(folder), set(wanted)
        aside = self.names(f"{SUPERSEDED}/{folder}") if wanted - present else set()
        self.set_aside(self.path(folder, name) for name in present - wanted)
        self.bring_back([self.path(folder, name) for name in (wanted - present) & aside])
        return wanted & (present | aside)

    def read_table(self, name: str, schema: pa.Schema) -> pa.Table:
        """All rows of a small table; none if it is absent."""
        urls = [self.path(name, file) for file in sorted(self.names(name))]
        tables = files.in_parallel(parquet.read_table, urls)
        return pa.concat_tables(tables) if tables else schema.empty_table()

    def write_table(self, name: str, table: pa.Table) -> None:
        """Make a small table hold exactly these rows."""
        content = parquet.to_bytes(table)
        file = f"{digest(content)}.parquet"
        if not self.arrange(name, [file]):
            self._withdraw_report()
            files.write_bytes(self.path(name, file), content)

    def write_document(self, name: str, content: bytes | None) -> None:
        """Replace a file such as metrics.json, or with None withdraw it, setting the old aside."""
        self._check_claim()
        old = files.read_bytes(self.path(name)) if files.exists(self.path(name)) else None
        if old == content:
            return
        self._withdraw_report()
        if old is not None:
            copy = f"{digest(old)}-{posixpath.basename(name)}"
            files.write_bytes(self.path(SUPERSEDED, "documents", copy), old)
        if content is None:
            files.remove(self.path(name))
        else:
            files.write_bytes(self.path(name), content)

    def read_settings(self) -> Settings | None:
        """The last job's config.yaml, unless there is none or it has been spoilt."""
        try:
            settings = yaml.safe_load(files.read_bytes(self.path("config.yaml")))
            return Settings().updated(settings) if isinstance(settings, dict) else None
        except (FileNotFoundError, yaml.YAMLError, UsageError):
            return None

    def write_settings(self, settings: Settings) -> None:
        text = yaml.safe_dump(settings.to_dict(), sort_keys=False, allow_unicode=True)
        self.write_document("config.yaml", redact(text).encode())

    def withdraw(self, *tables: str) -> None:
        """Set aside some tables, and the figures that were computed from them, with their truth."""
        self.write_document("metrics.json", None)
        for table in (*tables, TRUTH, "true_events", "bouts"):
            self.arrange(table)

    def has_answers(self) -> bool:
        """Whether it holds the finished results of `recognize` or `predict`."""
        return bool(self.names("predictions") or self.names("bouts"))

    def write_report(self, html: str) -> str:
        """Save the content of a page's <html> element, and return where. A user's file stays."""
        self._check_claim()
        present = files.list_names(self.url)
        ours = self._reports(present)
        free = [name for name in REPORT_NAMES if name in ours or name not in present]
        if not free:
            raise UsageError(
                f"{self} holds a {' and a '.join(REPORT_NAMES)} that motionbeam did not make; "
                "rename one"
            )
        files.write_bytes(self.path(free[0]), _REPORT_START + html.encode() + b"</html>\n")
        for name in ours - {free[0]}:
            files.remove(self.path(name))
        self._may_have_report = True
        return self.path(free[0])

    def _withdraw_report(self) -> None:
        """Called before the results change. The report holds no work, so it is simply deleted."""
        if self._may_have_report:
            for name in self._reports(files.list_names(self.url)):
                files.remove(self.path(name))
            self._may_have_report = False

    def _reports(self, names: set[str]) -> set[str]:
        """Those of the folder's `names` that `write_report` made."""
        ours = set()
        for name in names.intersection(REPORT_NAMES):
            filesystem, path = locate(self.path(name))
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                start = retried(filesystem.cat_file, path, start=0, end=len(_REPORT_START))
                if start == _REPORT_START:
                    ours.add(name)
        return ours


def require_outside_runs(url: str) -> None:
    """Refuse to write among a run's own files, where it would spoil a table or be cleaned away."""
    for place in lineage(url):
        above, name = posixpath.split(place)
        # Permission to write in a folder need not cover the folders above it.
        with contextlib.suppress(OSError):
            if name in RESERVED and files.exists(posixpath.join(above, MARKER)):
                raise UsageError(
                    f"{url} would become part of the run {above}, which keeps '{name}' for "
                    "itself; give another --out"
                )


def check_format_version(description: object, where: str) -> None:
    """Raise UsageError unless a JSON description's format is one that this release reads."""
    version = description.get("format_version") if isinstance(description, dict) else None
    if not isinstance(version, int):
        raise UsageError(f"{where} is damaged: it has no format version")
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{where} has format version {version}, but this motionbeam reads up to "
            f"{FORMAT_VERSION}; upgrade motionbeam"
        )
