"""Job files: the settings of a command, in YAML."""

from collections.abc import Mapping
from typing import Any

from msr_batch.config import overridden
from msr_batch.errors import SettingsError, explained

_NOTHING = ("", "~", "null", "Null", "NULL")


def with_job_file(sources: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """The given values, over those of the file that `config` names."""
    given = {name: value for name, value in {"sources": sources, **values}.items() if value is not None}
    if not (path := given.pop("config", None)):
        return given
    from msr_batch import storage  # slow to import

    with explained(SettingsError, f"cannot read the job file {path}", str(path)):
        return overridden(_settings(storage.read_bytes(storage.absolute(path))), given)


def _settings(content: bytes) -> dict[str, Any]:
    import yaml

    try:
        # Values stay text, as flags do: YAML would make `no` false and `010` eight.
        root = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(root, yaml.MappingNode):
        raise ValueError("each line must be a name, a colon, a space and a value")
    settings: dict[str, Any] = {}
    for key, node in root.value:
        name = str(key.value).strip().lstrip("-").lower().replace("-", "_").replace(" ", "_")
        if name == "min_score" and isinstance(node, yaml.MappingNode):  # a score for each class
            node = yaml.SequenceNode("", [yaml.ScalarNode("", f"{k.value}={v.value}") for k, v in node.value])
        parts = node.value if isinstance(node, yaml.SequenceNode) else [node]
        line = key.start_mark.line + 1
        if name in settings:
            raise ValueError(f"line {line} sets {name} a second time")
        if not all(isinstance(part, yaml.ScalarNode) for part in parts):
            raise ValueError(f"line {line}: {name} takes a value or a list, not more settings")
        values = [part.value.strip() for part in parts if part.value.strip() not in _NOTHING]
        settings[name] = (values if isinstance(node, yaml.SequenceNode) else values[0]) if values else None
    return {name: value for name, value in settings.items() if value is not None}
