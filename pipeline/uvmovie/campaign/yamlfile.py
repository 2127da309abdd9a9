"""Reading a manifest's YAML into lists, mappings and text."""

import re
from pathlib import Path
from typing import Any

import yaml

from uvmovie import limits
from uvmovie.errors import InputError

# YAML forbids tabs even where they indent nothing, and takes the no-break spaces of pasted text for letters.
_BLANKS = re.compile(r"^[ \xa0]+(?=\S)|(?<=[:,-])[ \t\xa0]+|(?<![ \t\xa0])[ \t\xa0]+(?=#|\r?$)", re.MULTILINE)


class _Refusal(yaml.MarkedYAMLError):
    """A problem that comes with its own cure."""


class _TextLoader(yaml.BaseLoader):
    """Every scalar stays text, so the stations NO and ON are not booleans; a repeated key is an error.

    Nesting is bounded, and so is the number of values that aliases would expand to.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth, self._count, self._sizes = 0, 0, dict[int, int]()

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias, before = self.peek_event().start_mark, self.check_event(yaml.AliasEvent), self._count
        self._depth += 1
        if self._depth > limits.MANIFEST_DEPTH:
            raise _Refusal(problem="it is nested too deeply for a manifest. Check its brackets", problem_mark=mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._count += self._sizes.get(id(node), limits.MANIFEST_BYTES) if is_alias else 1 + _letters(node)
        self._sizes.setdefault(id(node), self._count - before)
        if self._count > limits.MANIFEST_BYTES:
            raise _Refusal(problem="its aliases expand to too much. Write the values out", problem_mark=mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise _Refusal(problem=f"'{key.value}' is given twice. Keep one", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _letters(node: Any) -> int:
    return len(node.value) if isinstance(node, yaml.ScalarNode) else 0


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(limits.MANIFEST_BYTES + 1)
        if len(content) > limits.MANIFEST_BYTES:
            raise InputError(f"{path}: it is too long for a manifest. List files by a pattern such as '*.uvfits'.")
        text = yaml.reader.Reader(content).prefix(len(content)).rstrip("\0")
        return yaml.load(_BLANKS.sub(lambda blank: " " * len(blank[0]), text), _TextLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path of the manifest.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cure = "" if isinstance(error, _Refusal) else " Indent with spaces, and quote a glob such as '*.uvf'."
        raise InputError(f"{path}, line {line}: {error.problem}.{cure}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not UTF-8 text. Save the manifest as UTF-8.") from None
