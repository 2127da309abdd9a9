"""The manifest: its schema, and reading it as people type it."""

import difflib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from uvmovie import units
from uvmovie.errors import InputError


def _word(value: Any) -> str:
    return " ".join(str(value).casefold().split())


def _measure(table: dict[str, float], example: str, *words: str, zero: bool = False) -> BeforeValidator:
    def parse(value: Any) -> str | float:
        if _word(value) in words:
            return _word(value)
        try:
            number = units.quantity(value, table, example)
        except ValueError as error:
            raise ValueError(", or ".join([str(error), *map(repr, words)])) from None
        if number < 0 or (number == 0 and not zero):
            raise ValueError(f"{value} must be above zero")
        return number

    return BeforeValidator(parse)


def _fraction(value: Any) -> float:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise ValueError(f"{value!r} is not a fraction from 0 to 1. Write it like 0.02 or 2%")
    return number


def _stokes(value: Any) -> str:
    return "".join(filter(str.isalpha, str(value).upper()))


def _listed(item: Callable[[Any], Any] = lambda value: value) -> BeforeValidator:
    return BeforeValidator(lambda value: [item(v) for v in (value if isinstance(value, list | tuple) else [value])])


Word = BeforeValidator(_word)
Fraction = Annotated[float, BeforeValidator(_fraction)]
Station = Annotated[str, BeforeValidator(lambda name: str(name).strip().upper())]
Mjd = Annotated[float, BeforeValidator(units.parse_mjd)]
Baseline = Annotated[float, _measure(units.BASELINE, "0.1 Glambda", zero=True)]
Offset = Annotated[float, BeforeValidator(lambda text: units.quantity(text, units.ANGLE, "-1.5 mas"))]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError(f"expected the keys {', '.join(cls.model_fields)}")
        for key in given:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, 1)
                cure = f"Did you mean '{close[0]}'?" if close else f"The keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}. {cure}")
        return {key: value for key, value in given.items() if value not in (None, "", "~", "null")}


class File(_Section):
    path: str | None = None
    url: Annotated[str, Field(pattern="^https?://")] | None = None
    sha256: Annotated[str, Word, Field(pattern="^[0-9a-f]{64}$")] | None = None

    @model_validator(mode="after")
    def _complete(self) -> "File":
        if (self.path is None) == (self.url is None) or (self.url and not self.sha256):
            raise ValueError("give a path, or a url with its sha256")
        return self


def _file(entry: Any) -> Any:
    return entry if isinstance(entry, Mapping) else {"url" if "://" in str(entry) else "path": str(entry)}


class Image(_Section):
    fov: Annotated[float, _measure(units.ANGLE, "160 uas")] | None = None
    pixels: Annotated[int, Field(ge=8)] | None = None


class Flag(_Section):
    """Drops the visibilities that meet every condition given."""

    station: Station | None = None
    start: Mjd | None = None
    end: Mjd | None = None
    uv_min: Baseline | None = None
    uv_max: Baseline | None = None

    @model_validator(mode="after")
    def _selects_something(self) -> "Flag":
        if not self.model_fields_set:
            raise ValueError("give a station, a start and end, or uv_min and uv_max")
        if (self.start or 0) >= (self.end or 1e30) or (self.uv_min or 0) >= (self.uv_max or 1e30):
            raise ValueError("the range is empty. Put the lower bound first")
        return self


class Manifest(_Section):
    """Angles are in radians, durations in seconds, fluxes in Jy. None leaves the choice to the data."""

    files: Annotated[list[File], _listed(_file), Field(min_length=1)]
    name: str | None = None
    credit: str | None = None
    source: Annotated[list[str], _listed(str)] = []
    method: Annotated[Literal["decoder", "equivariant"], Word] = "decoder"
    stokes: Annotated[Literal["I", "IQU", "IQUV"], BeforeValidator(_stokes)] = "I"
    feed_rotation: Annotated[Literal["removed", "present"], Word] | None = None
    mounts: dict[Station, Annotated[Literal["alt-az", "equatorial", "x-y", "nasmyth-right", "nasmyth-left"], Word]] = {}
    calibration: Annotated[Literal["calibrated", "uncalibrated"], Word] = "uncalibrated"
    frames: Annotated[Literal["epoch", "scan"] | float, _measure(units.DURATION, "3 min", "epoch", "scan")] = "epoch"
    image: Image = Image()
    compact_flux: (
        Annotated[Literal["all", "light curve"] | float, _measure(units.FLUX, "0.6 Jy", "all", "light curve")] | None
    ) = None
    systematic_noise: Fraction | None = None
    noise_scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    averaging: Annotated[Literal["none", "scan"] | float, _measure(units.DURATION, "60 s", "none", "scan")] | None = (
        None
    )
    gain_priors: dict[Station, Annotated[Fraction, Field(gt=0)]] = {}
    station_names: dict[Station, Station] = {}
    flags: Annotated[list[Flag], _listed()] = []
    scattering: Annotated[Literal["sgra", "none"], Word] | None = None
    path: Annotated[list[tuple[Offset, Offset]], Field(min_length=2)] | None = None

    @model_validator(mode="after")
    def _suits_method(self) -> "Manifest":
        if self.method == "equivariant" and self.calibration != "calibrated":
            raise ValueError(
                "method: equivariant needs a known operator, and unknown station gains leave it open. "
                "Leave method out or, if the phases are true, set calibration: calibrated"
            )
        if self.method == "equivariant" and (self.stokes != "I" or self.scattering == "sgra"):
            raise ValueError("method: equivariant images total intensity without scattering only. Leave method out")
        return self


class _TextLoader(yaml.BaseLoader):
    """Every scalar stays text, so the stations NO and ON are not booleans; a repeated key is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = []
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def parse_manifest(content: Any, origin: str) -> Manifest:
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        message = "missing. List the UVFITS files" if first["loc"] == ("files",) and first["type"] == "missing" else ""
        message = message or first["msg"].removeprefix("Value error, ")
        ending = "" if message.endswith("?") else "."
        raise InputError(": ".join(filter(None, [origin, where, message])) + ending) from None


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path of the manifest.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: {error.problem}. Indent with spaces, and quote a glob such as '*.uvf'."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not UTF-8 text. Save the manifest as UTF-8.") from None
