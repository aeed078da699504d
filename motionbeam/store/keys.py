"""Names for work, derived from everything that it depends on."""

import hashlib
import json
from typing import Any

from motionbeam.schemas.validation import key_fields

KEY_LENGTH = 32
KEY_PATTERN = f"[0-9a-f]{{{KEY_LENGTH}}}"
KEYED_NAME = rf"{KEY_PATTERN}(\.parquet|\.safetensors|-\w+\.\w+)"  # a file named by its key


def make_key(*parts: Any) -> str:
    """A digest of JSON values and dataclasses."""
    return digest(json.dumps(parts, sort_keys=True, default=key_fields).encode())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:KEY_LENGTH]
