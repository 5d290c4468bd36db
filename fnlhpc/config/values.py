"""The kinds of value that keys take, and the table that refuses keys it does not know."""

import difflib
import glob
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from fnlhpc.config import conventions, units
from fnlhpc.wavelets.banks import NAMES


class Table(BaseModel):
    """One table of the TOML file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def given(self, *keys: str) -> list[str]:
        """Return those of `keys` that have a value."""
        return [key for key in keys if getattr(self, key) is not None]

    def with_prefix(self, prefix: str) -> dict[str, Any]:
        """Return the keys that start with `prefix` and an underscore, without those."""
        start = f"{prefix}_"
        return {key.removeprefix(start): value for key, value in self if key.startswith(start)}

    @model_validator(mode="before")
    @classmethod
    def _keep_former_defaults(cls, given: Any, info: ValidationInfo) -> Any:
        former = (info.context or {}).get("defaults", {}).get(cls, {})
        return former | given if isinstance(given, dict) else given


def closest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` is most likely a slip for."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    matches += [choice for choice in by_lower_case if choice.startswith(f"{word.lower()}_")]
    return by_lower_case[matches[0]] if matches else None


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _name_or_number(value: Any) -> Any:
    if not (isinstance(value, str) and value) and not (type(value) is int and value > 0):
        raise ValueError(f"should be a name in quotes or a number from 1, not {value!r}")
    return value


def _relative_path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise ValueError("should be a file name in quotes")
    if any(character < " " for character in str(value)):
        raise ValueError(
            f"{str(value)!r} holds a control character, which is what a backslash makes between "
            "double quotes; write the path with forward slashes"
        )
    return Path(os.path.expanduser(str(value).replace("\\", "/")))  # noqa: PTH111 (never raises)


def _folder(info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder") or Path.cwd()


def _file(value: Any, info: ValidationInfo) -> Path:
    return _folder(info) / _relative_path(value)


def _pattern(value: Any, info: ValidationInfo) -> str:
    return str(glob.escape(str(_folder(info))) / _relative_path(value))


def _spelt(parse: Callable[[str], str | None], expected: str) -> BeforeValidator:
    def validate(value: Any) -> str:
        if (name := parse(str(value))) is None:
            raise ValueError(f"should be {expected}, not {value!r}")
        return name

    return BeforeValidator(validate)


Integer = Annotated[int, BeforeValidator(_number)]
Number = Annotated[float, BeforeValidator(_number)]
Count = Annotated[Integer, Field(ge=0, le=10**7)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
File = Annotated[Path, BeforeValidator(_file)]
Pattern = Annotated[str, BeforeValidator(_pattern)]
Unit = Annotated[str, _spelt(units.parse_unit, units.UNITS)]
Ordering = Annotated[str, _spelt(conventions.parse_ordering, conventions.ORDERINGS)]
Frame = Annotated[str, _spelt(conventions.parse_frame, conventions.FRAMES)]
Convention = Annotated[str, _spelt(conventions.parse_convention, conventions.CONVENTIONS)]
Choice = Annotated[str | int, BeforeValidator(_name_or_number)]
if TYPE_CHECKING:  # a type checker needs the names spelt out
    Wavelet = str
else:
    Wavelet = Literal[NAMES]
