"""Reductions. `dim=None` reduces every axis, and floats are summed in float32."""

from typing import Any, NamedTuple, overload

from ._dispatch import DTypeLike, Ints, T, dtype_name, ints, operators
from ._elementwise import maximum, minimum


class Extremes(NamedTuple):
    """What `max` and `min` give along an axis."""

    values: Any
    indices: Any


def _reduce(
    name: str,
    input: T,
    dim: Ints | None,
    keepdim: bool,
    out: T | None,
    dtype: DTypeLike = None,
    correction: int = 0,
) -> T:
    return operators().reduce(name, input, ints(dim), keepdim, correction, dtype_name(dtype), out)


def sum(
    input: T,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
    out: T | None = None,
) -> T:
    """The sum, which for integers and bools is int64 unless `dtype` says otherwise."""
    return _reduce("sum", input, dim, keepdim, out, dtype)


def mean(
    input: T,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
    out: T | None = None,
) -> T:
    """The mean of floats, or of anything once it is converted to `dtype`."""
    return _reduce("mean", input, dim, keepdim, out, dtype)


def cumsum(input: T, dim: int, *, dtype: DTypeLike = None, out: T | None = None) -> T:
    """The running sum along `dim`, of the type that `sum` gives."""
    return _reduce("cumsum", input, dim, False, out, dtype)


def amax(input: T, dim: Ints | None = None, keepdim: bool = False, *, out: T | None = None) -> T:
    """The largest value, or NaN where there is one."""
    return _reduce("amax", input, dim, keepdim, out)


def amin(input: T, dim: Ints | None = None, keepdim: bool = False, *, out: T | None = None) -> T:
    """The smallest value, or NaN where there is one."""
    return _reduce("amin", input, dim, keepdim, out)


def argmax(input: T, dim: int | None = None, keepdim: bool = False, *, out: T | None = None) -> T:
    """The index of the first NaN, else of the first largest value."""
    return _reduce("argmax", input, dim, keepdim, out)


def argmin(input: T, dim: int | None = None, keepdim: bool = False, *, out: T | None = None) -> T:
    """The index of the first NaN, else of the first smallest value."""
    return _reduce("argmin", input, dim, keepdim, out)


def any(input: T, dim: Ints | None = None, keepdim: bool = False, *, out: T | None = None) -> T:
    """Whether any value is not zero."""
    return _reduce("any", input, dim, keepdim, out)


def all(input: T, dim: Ints | None = None, keepdim: bool = False, *, out: T | None = None) -> T:
    """Whether no value is zero."""
    return _reduce("all", input, dim, keepdim, out)


def var(
    input: T,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: int | None = None,
    out: T | None = None,
) -> T:
    """The variance, with `correction` degrees of freedom taken off; by default 1."""
    return _moment("var", input, dim, unbiased if correction is None else correction, keepdim, out)


def std(
    input: T,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: int | None = None,
    out: T | None = None,
) -> T:
    """The square root of `var`."""
    return _moment("std", input, dim, unbiased if correction is None else correction, keepdim, out)


def _moment(
    name: str, input: T, dim: Ints | None, correction: int, keepdim: bool, out: T | None
) -> T:
    # To PyTorch, `var(x, False)` means `unbiased`.
    if isinstance(dim, bool):
        return _moment(name, input, None, dim, keepdim, out)
    return _reduce(name, input, dim, keepdim, out, correction=int(correction))


@overload
def max(input: T, dim: T | None = None, *, out: T | None = None) -> T: ...
@overload
def max(
    input: T, dim: int, keepdim: bool = False, *, out: tuple[T, T] | None = None
) -> Extremes: ...
def max(input: Any, dim: Any = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The largest value; along `dim`, with its index; or, given a tensor, `maximum`."""
    if hasattr(dim, "__dlpack__"):
        return maximum(input, dim, out=out)
    return _extremes("max", input, dim, keepdim, out)


@overload
def min(input: T, dim: T | None = None, *, out: T | None = None) -> T: ...
@overload
def min(
    input: T, dim: int, keepdim: bool = False, *, out: tuple[T, T] | None = None
) -> Extremes: ...
def min(input: Any, dim: Any = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The smallest value; along `dim`, with its index; or, given a tensor, `minimum`."""
    if hasattr(dim, "__dlpack__"):
        return minimum(input, dim, out=out)
    return _extremes("min", input, dim, keepdim, out)


def _extremes(name: str, input: Any, dim: int | None, keepdim: bool, out: Any) -> Any:
    if dim is None:
        return _reduce("a" + name, input, None, keepdim, out)
    values, indices = (None, None) if out is None else out
    indices = _reduce("arg" + name, input, dim, keepdim, indices)
    return Extremes(_reduce("a" + name, input, dim, keepdim, values), indices)
