"""The base of all settings: frozen dataclasses that check their own values."""

import dataclasses
import difflib
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, Self

from motionbeam.schemas.errors import SettingError, UsageError

_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    types.NoneType: "null",
}


def setting(default: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """A field whose number, or each of whose numbers, must lie in [low, high]."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def opt_in(default: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """A `setting` that is part of a key only when changed, so adding one keeps users' stored work.

    Its default must therefore do what was done without it, and can never change.
    """
    return dataclasses.field(default=default, metadata={"range": (low, high), "opt_in": True})


def key_fields(record: Any) -> dict[str, Any]:
    """The fields of a dataclass that name its work."""
    return {
        field.name: getattr(record, field.name)
        for field in dataclasses.fields(record)
        if not (field.metadata.get("opt_in") and getattr(record, field.name) == field.default)
    }


@dataclasses.dataclass(frozen=True)
class Section:
    """A group of settings. Fields are scalars, literals, tuples, unions of those, or sections."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            low, high = field.metadata.get("range", (-math.inf, math.inf))
            try:
                value = _convert(getattr(self, field.name), field.type, low, high)
            except (ValueError, OverflowError):
                raise self.refusal(field.name, _describe(field.type, low, high)) from None
            object.__setattr__(self, field.name, value)
        self.check()

    def check(self) -> None:
        """Raise UsageError, starting with a field's name, if the fields do not suit each other."""

    def refusal(self, name: str, expected: str) -> SettingError:
        value = getattr(self, name)
        shown = list(value) if isinstance(value, tuple) else value
        return SettingError(f"{name} is {shown!r}, but must be {expected}", name)

    def to_dict(self) -> dict[str, Any]:
        """Nested plain values that `updated` accepts."""
        return dataclasses.asdict(self)

    def updated(self, changes: Mapping[str, Any], prefix: str = "") -> Self:
        """A copy with the nested `changes` applied. `prefix` is this section's dotted path."""
        names = [field.name for field in dataclasses.fields(self)]
        values = {}
        for name, value in changes.items():
            if name not in names:
                path = f"{prefix}{name}"
                raise SettingError(f"unknown setting '{path}'; {self._hint(name, prefix)}", path)
            current = getattr(self, name)
            if not isinstance(current, Section):
                values[name] = value
            elif isinstance(value, Mapping):
                values[name] = current.updated(value, f"{prefix}{name}.")
            else:
                raise SettingError(
                    f"{prefix}{name} is a group of settings and cannot be {value!r}; "
                    f"set one of {', '.join(current.dotted_names(f'{prefix}{name}.'))}",
                    prefix + name,
                )
        try:
            return dataclasses.replace(self, **values)
        except SettingError as error:
            raise SettingError(f"{prefix}{error}", prefix + error.name) from None
        except UsageError as error:
            raise UsageError(f"{prefix}{error}") from None

    def dotted_names(self, prefix: str = "") -> list[str]:
        """The path of every setting in this section and below."""
        names: list[str] = []
        for name, value in vars(self).items():
            is_group = isinstance(value, Section)
            names += value.dotted_names(f"{prefix}{name}.") if is_group else [prefix + name]
        return names

    def _hint(self, name: object, prefix: str) -> str:
        paths = {path.rpartition(".")[2]: path for path in self.dotted_names(prefix)}
        paths |= {own: prefix + own for own in vars(self)}
        if nearest := difflib.get_close_matches(str(name), paths, n=1):
            return f"did you mean '{paths[nearest[0]]}'?"
        return f"choose from {', '.join(vars(self))}"


def _convert(value: Any, kind: Any, low: float, high: float) -> Any:
    """`value` as type `kind`, or ValueError."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        for alternative in arguments:
            try:
                return _convert(value, alternative, low, high)
            except (ValueError, OverflowError):
                continue
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is tuple:
        if isinstance(value, list | tuple) and (... in arguments or len(value) == len(arguments)):
            return tuple(_convert(item, arguments[0], low, high) for item in value)
    elif kind in (int, float):
        # Text is allowed because YAML 1.1 reads 1e-3 as text.
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            number = float(value)
            if math.isfinite(number) and low <= number <= high and kind(number) == number:
                return kind(number)
    elif isinstance(value, kind):
        return value
    raise ValueError(value)


def _describe(kind: Any, low: float, high: float) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(_describe(alternative, low, high) for alternative in arguments)
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is tuple:
        count = "" if ... in arguments else f" of {len(arguments)} values"
        return f"a list{count}, each {_describe(arguments[0], low, high)}"
    name = _TYPE_NAMES.get(kind, f"a {kind.__name__}")
    if kind not in (int, float) or low == -math.inf:
        return name
    return f"{name} of at least {low}" if high == math.inf else f"{name} from {low} to {high}"
