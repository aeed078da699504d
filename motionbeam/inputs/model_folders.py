"""Find a pretrained network's files: in a folder, at a URL, or on the Hugging Face hub."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch

from motionbeam.inputs import files
from motionbeam.schemas import heartbeat
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import locate

_CONFIGS = ("config.json", "*preprocessor_config.json", "processor_config.json")
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")  # in order of preference


def is_hub_name(model: str) -> bool:
    uri = files.to_uri(model)
    return not (files.is_url(uri) or os.path.isdir(uri) or model.startswith(("/", ".", "~")))


def local_folder(model: str | None) -> str | None:
    """The model's absolute path, if it is a folder on this machine."""
    return os.path.abspath(model) if model and os.path.isdir(model) else None


@contextlib.contextmanager
def model_folder(model: str, setting: str, advice: str) -> Iterator[str]:
    """A folder on this machine with the model's files. Any failure in the block is a UsageError.

    A hub's model is downloaded once, into the hub's own cache. The folder is named for its commit.
    """
    try:
        if is_hub_name(model):
            yield _download(model)
        elif files.is_url(uri := files.to_uri(model)):
            with tempfile.TemporaryDirectory() as copy:
                for name in model_files(uri):
                    filesystem, path = locate(files.join(uri, name))
                    filesystem.get_file(path, os.path.join(copy, name))
                    heartbeat.beat()
                yield copy
        else:
            yield uri
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # the hub, the file formats and each architecture have their own
        reason = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise UsageError(f"cannot load {setting} '{model}': {reason}; {advice}") from None


def model_files(folder: str) -> list[str]:
    names = files.walk(folder, enter=lambda _: False)
    suffixes = ".json", ".safetensors", ".bin"
    return sorted(name for name in names if "/" not in name and name.endswith(suffixes))


def network_files(folder: str) -> list[str]:
    """Those of the model's files that shape its output. A copy need have no others."""
    names = model_files(folder)
    for weights in _WEIGHTS:
        if found := [name for name in names if fnmatch(name, weights)]:
            return [name for name in names if any(fnmatch(name, one) for one in _CONFIGS)] + found
    raise FileNotFoundError("it has no model.safetensors")


def file_digests(folder: str, names: Iterable[str]) -> dict[str, str]:
    digests = {}
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        heartbeat.beat()
    return digests


def _download(model: str) -> str:
    """`model` is a name, or name@revision."""
    from huggingface_hub import errors, snapshot_download, try_to_load_from_cache, utils

    name, _, revision = model.partition("@")
    is_cached = try_to_load_from_cache(name, "config.json")  # then there is no progress to show
    try:
        with utils.disable_progress_bars() if is_cached else contextlib.nullcontext():
            for weights in _WEIGHTS:
                folder = snapshot_download(
                    name, revision=revision or None, allow_patterns=[*_CONFIGS, weights]
                )
                if any(fnmatch(one, weights) for one in os.listdir(folder)):
                    break
    except errors.RepositoryNotFoundError:
        raise OSError("it is no folder, and no public model on Hugging Face") from None
    except errors.LocalEntryNotFoundError:
        raise OSError("it is no folder, and cannot be downloaded from Hugging Face") from None
    return folder
