"""The kinds of argument that the Python API takes, and the decorator that checks them."""

import inspect
import os
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from numbers import Real
from typing import Annotated, Any, ParamSpec, TypeVar

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from fnlhpc.config.load import ConfigSource
from fnlhpc.config.schema import Config
from fnlhpc.config.values import Integer, Number
from fnlhpc.errors import InputError

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_RULES = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)


def checked(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Convert each argument to its annotated type, or raise an InputError that names it."""
    signature = inspect.signature(function)
    adapters = {
        name: TypeAdapter(parameter.annotation, config=_RULES)
        for name, parameter in signature.parameters.items()
        if name != "self"
    }

    @wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            if name in adapters:
                bound.arguments[name] = _convert(name, value, adapters[name])
        return function(*bound.args, **bound.kwargs)

    # The validators' reprs would bury the arguments in a notebook's help.
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    vars(call)["__signature__"] = signature.replace(parameters=bare)
    return call


def _convert(name: str, value: Any, adapter: TypeAdapter[Any]) -> Any:
    try:
        return adapter.validate_python(value.item() if isinstance(value, np.generic) else value)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" for part in first["loc"] if isinstance(part, int))
        if first["type"] == "value_error":
            raise InputError(f"{name}{place} {first['ctx']['error']}") from None
        cause = first["msg"].removeprefix("Input ").split(",")[0]
        raise InputError(f"{name}{place} {cause}, not {reprlib.repr(first['input'])}") from None


def _path(value: Any, expected: str = "a path") -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise ValueError(f"should be {expected}, not {reprlib.repr(value)}")
    return os.path.expanduser(text)  # noqa: PTH111 (as a shell would, and it never raises)


def _configuration(value: Any) -> ConfigSource:
    if isinstance(value, Mapping | Config):
        return value
    return _path(value, "a TOML file's path, a preset's name or a dictionary")


def _entries(value: Any) -> list[Any]:
    entries = list(value) if isinstance(value, list | tuple | range) else value
    entries = value.tolist() if isinstance(value, np.ndarray) else entries
    if not isinstance(entries, list) or not entries:
        raise ValueError(f"should be a list of one or more numbers, not {reprlib.repr(value)}")
    return entries


def _array(value: Any) -> np.ndarray:
    try:
        return np.ma.asarray(value)
    except ValueError:
        raise ValueError("should be an array, but its rows differ in length") from None


def _skies(value: Any) -> Any:
    """Return one map, or a list of them. Three rows of an array are one map's I, Q and U."""
    if isinstance(value, str | os.PathLike):
        return _path(value)
    if isinstance(value, Iterator):
        value = list(value)
    if isinstance(value, list | tuple) and not any(isinstance(v, Real) for v in value[:1]):
        return [_path(v) if isinstance(v, str | os.PathLike) else _array(v) for v in value]
    array = _array(value)
    return array if array.shape[:-1] in ((), (1,), (3,)) else list(array)


def finite_array(value: Any) -> np.ndarray:
    """Return a float64 array, or raise a ValueError that follows the argument's name."""
    array = _array(value)
    if array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"should be an array of real numbers, not {reprlib.repr(value)}")
    numbers = np.ma.filled(array.astype(float), np.nan)
    if count := np.count_nonzero(~np.isfinite(numbers)):
        raise ValueError(f"should be finite, but {count} of its values are NaN, infinite or masked")
    return np.asarray(numbers)


PathLike = Annotated[str | os.PathLike[str], PlainValidator(_path)]
Configuration = Annotated[ConfigSource, PlainValidator(_configuration)]
Threads = Annotated[Integer, Field(ge=1)]
Seed = Annotated[Integer, Field(ge=0, lt=2**63)]
Integers = Annotated[Sequence[Integer], BeforeValidator(_entries)]
Numbers = Annotated[Sequence[Number], BeforeValidator(_entries)]
Array = Annotated[Any, PlainValidator(_array)]
Skies = Annotated[Any, PlainValidator(_skies)]
FiniteArray = Annotated[Any, PlainValidator(finite_array)]
