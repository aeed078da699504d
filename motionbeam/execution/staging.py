"""Give workers a value that grows with the input, such as a list of videos, outside the graph."""

import pickle
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from motionbeam.store import files

Value = TypeVar("Value")

IN_MEMORY: dict[str, Any] = {}  # for jobs that run in this process, by names that hold their ids


@dataclass(frozen=True)
class Staged(Generic[Value]):
    """A file is encrypted, since its URLs may hold credentials and its pickle must be our own."""

    url: str
    secret: bytes | None = None  # None if the value is in memory

    @classmethod
    def write(cls, url: str, value: Value) -> "Staged[Value]":
        from cryptography.fernet import Fernet  # here, as only clusters need it

        secret = Fernet.generate_key()
        files.write_bytes(url, Fernet(secret).encrypt(pickle.dumps(value)))
        return cls(url, secret)

    def load(self) -> Value:
        if self.secret is None:
            return IN_MEMORY[self.url]
        from cryptography.fernet import Fernet

        return pickle.loads(Fernet(self.secret).decrypt(files.read_bytes(self.url)))
