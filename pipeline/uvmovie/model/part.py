"""How a part of the model states itself, for the saved result and the report."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Part:
    """`part` is sky, instrument or noise, and `settings` holds the given and learned values as text."""

    part: str
    name: str
    equation: str
    settings: dict[str, str] = field(default_factory=dict)
