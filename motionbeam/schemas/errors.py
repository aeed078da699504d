"""Failures that are explained to the user in a sentence, without a traceback."""

from motionbeam.schemas.locations import redact


class MotionbeamError(Exception):
    """A job cannot go on (exit status 1). No message keeps the credentials of a URL."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class UsageError(MotionbeamError, ValueError):
    """A bad setting, path or input list; the message names the value and the fix (status 2)."""


class SettingError(UsageError):
    """One setting is wrong, whatever the others are. `name` is its dotted path."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class VideoError(MotionbeamError):
    """One video cannot be processed. Jobs record it in `errors` and go on (status 3)."""


class DamageWarning(UserWarning):
    """A call on one video gave the result of only the part that can be read."""

    def __init__(self, video: object, reason: str) -> None:
        super().__init__(redact(f"{video}: {reason}"))
