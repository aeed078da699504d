"""Settings from --config files and --set options, as nested changes, and Beam's options."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from motionbeam.inputs import files
from motionbeam.schemas.errors import SettingError, UsageError
from motionbeam.schemas.settings import Settings

MAX_CONFIG_BYTES, MAX_CONFIG_LINES, MAX_CONFIG_DEPTH = 2**20, 10_000, 20


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose first value YAML would drop, and aliases, which can explode."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        problem = "aliases are not supported" if self.check_event(yaml.AliasEvent) else None
        if self.depth > MAX_CONFIG_DEPTH:
            problem = f"it is nested over the limit of {MAX_CONFIG_DEPTH} deep"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.peek_event().start_mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """YAML would make 010 eight, 1:30 ninety and version 1.20 into 1.2, so those stay text.

        A setting that takes a number reads one from text.
        """
        value = super().construct_object(node, deep)
        is_number = node.tag.endswith((":int", ":float"))
        is_respelled = node.tag.endswith(":timestamp") or (is_number and str(value) != node.value)
        return node.value if is_respelled else value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_changes(config_files: Sequence[str], assignments: Sequence[str]) -> dict[str, Any]:
    """Later files override earlier ones, and `section.name=value` assignments override all."""
    changes: dict[str, Any] = {}
    places: dict[tuple[str, ...], str] = {}
    for path in config_files:
        text = files.read_text(files.to_uri(path), MAX_CONFIG_LINES, MAX_CONFIG_BYTES)
        content = _parse(text, path)
        if not isinstance(content, dict | None):
            raise UsageError(f"{path} must hold settings as 'name: value' lines")
        # A section whose lines are all commented out reads as null.
        content = {name: value for name, value in (content or {}).items() if value is not None}
        merge(changes, content)
        for names, line in _lines(yaml.compose(text, _Loader)):
            places[names] = f"{path}, line {line}"
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment} has no value; write it like --set svm.c=10")
        value = _parse(text, f"--set {assignment}")
        names = tuple(path.strip().split(".", MAX_CONFIG_DEPTH))
        merge(changes, _nested(names, value))
        places.pop(names, None)
    _blame_line(changes, places)
    return changes


def _lines(node: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], int]]:
    """The names that lead to each value, and its line."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        yield (*above, key.value), key.start_mark.line + 1
        yield from _lines(value, (*above, key.value))


def _nested(names: Sequence[str], value: Any) -> Any:
    return {names[0]: _nested(names[1:], value)} if names else value


def _blame_line(changes: Mapping[str, Any], places: Mapping[tuple[str, ...], str]) -> None:
    """Raise the error for a file's unknown setting or bad value here, where its line is known.

    Whether settings suit each other is left to the job, which may start from a model's.
    """
    try:
        Settings().updated({name: value for name, value in changes.items() if name != "beam"})
    except SettingError as error:
        if place := places.get(tuple(error.name.split("."))):
            raise UsageError(f"{place}: {error}") from None
    except UsageError:
        pass


def take_beam_args(changes: dict[str, Any]) -> list[str]:
    """Remove the `beam` section, which is no setting, and give it as Beam's command line."""
    section = changes.pop("beam", None) or {}
    if not isinstance(section, dict):
        raise UsageError("'beam' must hold Beam's options as 'name: value' lines")
    arguments = []
    for name, values in section.items():
        for value in values if isinstance(values, list) else [values]:
            if value is True:
                arguments.append(f"--{name}")
            elif isinstance(value, dict):
                arguments.append(f"--{name}={json.dumps(value, default=str)}")
            elif value is not None and value is not False:
                arguments.append(f"--{name}={value}")
    return arguments


def merge(changes: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, dict) and isinstance(changes.get(name), dict):
            merge(changes[name], value)
        else:
            changes[name] = value


def _parse(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; use plain spaces, not tabs or no-break ones" * bool(re.search("[\t\xa0]", text))
        raise UsageError(f"{where}{line}: not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{where}: not valid YAML: {error}") from None
