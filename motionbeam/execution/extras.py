"""The package's optional extras, which are checked for before any work starts."""

import importlib.util

from motionbeam.schemas.errors import UsageError

# What each is for, and the modules that it brings.
_EXTRAS = {
    "tubes": ("the detector needs PyTorch and timm", ("torch", "timm")),
    "people": ("--people needs transformers and PyTorch", ("torch", "timm", "transformers")),
    "appearance": (
        "--appearance needs transformers and PyTorch",
        ("torch", "timm", "transformers"),
    ),
}


def has_extra(name: str) -> bool:
    return all(map(importlib.util.find_spec, _EXTRAS[name][1]))


def install_hint(name: str) -> str:
    return f"in the motionbeam checkout, run: pip install '.[{name}]'"


def require_extra(name: str, only: str | None = None) -> None:
    """A launcher whose workers are elsewhere may need `only` one of the extra's modules."""
    if not (importlib.util.find_spec(only) if only else has_extra(name)):
        raise UsageError(f"{_EXTRAS[name][0]}; {install_hint(name)}")
