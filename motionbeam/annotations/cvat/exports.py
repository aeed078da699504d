"""Find CVAT's documents in an XML file, the zip that CVAT downloads, or a folder of either."""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator

from motionbeam.annotations.cvat.tasks import Task, parse_tasks
from motionbeam.inputs import files
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import open_file

CVAT_EXTENSIONS = (".xml", ".zip")
MAX_XML_BYTES = 2**30

_CHUNK_BYTES = 2**20
# zipfile unpacks a chunk of the other methods whole, however large it turns out.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def read_tasks(uri: str) -> Iterator[tuple[str, Task]]:
    """Each task, after its file's path below `uri` without the extension or `/annotations`."""
    if files.is_folder(uri):
        names = [name for name in files.walk(uri) if name.lower().endswith(CVAT_EXTENSIONS)]
        found = {name: files.join(uri, name) for name in sorted(names)}
    else:
        found = {files.base_name(uri): uri}
    for name, file in found.items():
        stem, extension = posixpath.splitext(name)
        for inner, task in _in_zip(file) if extension.lower() == ".zip" else _in_xml(file):
            path = (inner or stem).removesuffix("/annotations")
            yield files.base_name(files.parent(file)) if path == "annotations" else path, task


def _in_xml(uri: str) -> Iterator[tuple[str, Task]]:
    data = files.read_bytes(uri, MAX_XML_BYTES)
    chunks = (data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES))
    return (("", task) for task in parse_tasks(uri, chunks) or ())


def _in_zip(uri: str) -> Iterator[tuple[str, Task]]:
    """Only the XML is read, since the archive may also hold every frame as an image."""
    try:
        with open_file(uri) as file, zipfile.ZipFile(file) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(".xml")
                and not posixpath.basename(member.filename).startswith(".")
            ]
            if sum(member.file_size for member in members) > MAX_XML_BYTES:
                raise UsageError(
                    f"{uri} unpacks to over the limit of {MAX_XML_BYTES >> 20} MiB of XML; "
                    "export the tasks one by one"
                )
            for member in members:
                if member.compress_type not in _METHODS:
                    raise NotImplementedError("it has a rare kind of compression")
                stem = "" if member.filename == "annotations.xml" else member.filename[:-4]
                tasks = parse_tasks(f"{uri}, {member.filename}", _chunks(archive, member))
                yield from ((stem, task) for task in tasks or ())
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise UsageError(
            f"cannot read {uri} as a zip file: {error}; download it again, or unpack it"
        ) from None


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(member) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
