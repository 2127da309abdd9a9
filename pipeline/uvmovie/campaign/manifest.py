"""The manifest: its schema, and its values as people type them."""

import difflib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from uvmovie import units
from uvmovie.errors import InputError

GAIN_PRIORS = (1e-4, 1.5)


def _word(value: Any) -> str:
    return " ".join(str(value).casefold().split())


def _measure(table: dict[str, float], example: str, span: tuple[str, str], *words: str) -> BeforeValidator:
    """A quantity within `span`, or one of `words`."""
    low, high = (units.quantity(bound, table, example) for bound in span)

    def parse(value: Any) -> str | float:
        if _word(value) in words:
            return _word(value)
        try:
            number = units.quantity(value, table, example)
        except ValueError as error:
            raise ValueError(", or ".join([str(error), *map(repr, words)])) from None
        if number <= 0 < low:
            raise ValueError(f"{value} must be above zero")
        if not low <= number <= high:
            raise ValueError(f"{value} is out of range. Give {span[0]} to {span[1]}")
        return number

    return BeforeValidator(parse)


def _number(low: float, high: float, example: str) -> BeforeValidator:
    def parse(value: Any) -> float:
        text = str(value).strip()
        try:
            number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            number = -1
        if not low <= number <= high:
            raise ValueError(f"{value!r} is not a number from {low:g} to {high:g}. Write it like {example}")
        return number

    return BeforeValidator(parse)


def _stokes(value: Any) -> str:
    return "".join(filter(str.isalpha, str(value).upper()))


def _mount(value: Any) -> str:
    from uvops.geometry import MOUNTS

    if _word(value) not in MOUNTS:
        raise ValueError(f"{value!r} is not a mount. Choose from {', '.join(MOUNTS)}")
    return _word(value)


def _listed(item: Callable[[Any], Any] = lambda value: value) -> BeforeValidator:
    return BeforeValidator(lambda value: [item(v) for v in (value if isinstance(value, list | tuple) else [value])])


Word = BeforeValidator(_word)
Station = Annotated[str, BeforeValidator(lambda name: str(name).strip().upper())]
Mjd = Annotated[float, BeforeValidator(units.parse_mjd)]
Baseline = Annotated[float, _measure(units.BASELINE, "0.1 Glambda", ("0 lambda", "1e6 Glambda"))]
Offset = Annotated[float, _measure(units.ANGLE, "-1.5 mas", ("-90 deg", "90 deg"))]
DURATIONS = "0.001 s", "36500 days"


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError(f"expected the keys {', '.join(cls.model_fields)}")
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {cls._advice(str(key).lower())}")
        return {key: value for key, value in given.items() if value not in (None, "", "~", "null")}

    @classmethod
    def _advice(cls, key: str) -> str:
        if cls is Manifest and key in Image.model_fields:
            return "It goes under image. Write it like 'image: {fov: 160 uas, pixels: 64}'"
        if cls is Manifest and key in Flag.model_fields:
            return f"It goes in an entry of flags. Write it like 'flags: [{{{key}: ...}}]'"
        if cls is not Manifest and key in Manifest.model_fields:
            return "It goes at the start of a line, with no indent"
        close = difflib.get_close_matches(key[:100], cls.model_fields, 1)
        return f"Did you mean '{close[0]}'?" if close else f"The keys are {', '.join(cls.model_fields)}"


class File(_Section):
    path: str | None = None
    url: Annotated[str, Field(pattern="^https?://")] | None = None
    sha256: Annotated[str, Word, Field(pattern="^[0-9a-f]{64}$")] | None = None

    @model_validator(mode="after")
    def _complete(self) -> File:
        if (self.path is None) == (self.url is None) or (self.url and not self.sha256):
            raise ValueError("give a path, or a url with its sha256")
        return self


def _file(entry: Any) -> Any:
    return entry if isinstance(entry, Mapping) else {"url" if "://" in str(entry) else "path": str(entry)}


class Image(_Section):
    fov: Annotated[float, _measure(units.ANGLE, "160 uas", ("0.001 uas", "180 deg"))] | None = None
    pixels: Annotated[int, Field(ge=8, le=10**6)] | None = None


class Flag(_Section):
    """Drops the visibilities that meet every condition given."""

    station: Station | None = None
    start: Mjd | None = None
    end: Mjd | None = None
    uv_min: Baseline | None = None
    uv_max: Baseline | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_day(cls, given: Any) -> Any:
        """An end that names only the day on which the range starts is the end of that day."""
        with suppress(ValueError, KeyError, TypeError):
            start, end = given["start"], given["end"]
            if units.names_a_day(end) and units.parse_mjd(start) >= (day := units.parse_mjd(end)):
                return {**given, "end": day + 1}
        return given

    @model_validator(mode="after")
    def _selects_something(self) -> Flag:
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
    mounts: dict[Station, Annotated[str, BeforeValidator(_mount)]] = {}
    calibration: Annotated[Literal["calibrated", "uncalibrated"], Word] = "uncalibrated"
    frames: Annotated[
        Literal["epoch", "scan"] | float, _measure(units.DURATION, "3 min", DURATIONS, "epoch", "scan")
    ] = "epoch"
    image: Image = Image()
    compact_flux: (
        Annotated[
            Literal["all", "light curve"] | float,
            _measure(units.FLUX, "0.6 Jy", ("1 uJy", "1e6 Jy"), "all", "light curve"),
        ]
        | None
    ) = None
    systematic_noise: Annotated[float, _number(0, 1, "0.02 or 2%")] | None = None
    noise_scale: Annotated[float, _number(1e-6, 1e6, "1.5")] | None = None
    averaging: (
        Annotated[Literal["none", "scan"] | float, _measure(units.DURATION, "60 s", DURATIONS, "none", "scan")] | None
    ) = None
    gain_priors: dict[Station, Annotated[float, _number(*GAIN_PRIORS, "0.1 or 10%")]] = {}
    station_names: dict[Station, Station] = {}
    flags: Annotated[list[Flag], _listed()] = []
    scattering: Annotated[Literal["sgra", "none"], Word] | None = None
    path: Annotated[list[tuple[Offset, Offset]], Field(min_length=2)] | None = None
    core: tuple[Offset, Offset] | None = None
    redshift: Annotated[float, _number(1e-6, 20, "0.3365")] | None = None

    @property
    def places(self) -> list[tuple[float, float] | None]:
        return [*(self.path or ()), self.core]

    @model_validator(mode="after")
    def _suits_method(self) -> Manifest:
        if self.method == "equivariant" and self.calibration != "calibrated":
            raise ValueError(
                "method: equivariant needs a known operator, and unknown station gains leave it open. "
                "Leave method out or, if the phases are true, set calibration: calibrated"
            )
        if self.method == "equivariant" and (self.stokes != "I" or self.scattering == "sgra"):
            raise ValueError("method: equivariant images total intensity without scattering only. Leave method out")
        return self


def parse_manifest(content: Any, origin: str) -> Manifest:
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        message = "missing. List the UVFITS files" if first["loc"] == ("files",) and first["type"] == "missing" else ""
        message = message or first["msg"].removeprefix("Value error, ")
        message = message if len(message) < 400 else f"{message[:100]} ... {message[-200:]}"
        ending = "" if message.endswith("?") else "."
        raise InputError(": ".join(filter(None, [origin, where, message])) + ending) from None
