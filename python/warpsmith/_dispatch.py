"""How a function reaches its operator, and the forms that operators take their arguments in."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from . import _native


class SupportsDLPack(Protocol):
    """A tensor of any library that speaks DLPack."""

    def __dlpack__(self) -> Any: ...

    def __dlpack_device__(self) -> tuple[Any, int]: ...


T = TypeVar("T", bound=SupportsDLPack)
Number = bool | int | float
Ints = int | Sequence[int]
# One of ours, PyTorch's or NumPy's, or its name.
DTypeLike = Any

_NUMBERS = (int, float, np.generic)


def operators() -> Any:
    """The native ones, or ones that PyTorch records where it would not see the call."""
    torch = sys.modules.get("torch")
    if torch is not None and (torch.compiler.is_compiling() or torch._C._is_tracing()):
        from . import _custom_ops

        return _custom_ops.RECORDED
    return _native


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS)


def number(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def side(operand: Any) -> tuple[Any, Number]:
    """An operand as a tensor or else a number."""
    if operand is None:
        raise TypeError("an operand must be a tensor or a number, not None")
    return (None, number(operand)) if isinstance(operand, _NUMBERS) else (operand, 0)


def ints(values: Ints | None) -> list[int]:
    # Asking for an abstract class is slow, so the usual ones come first.
    if isinstance(values, int):
        return [values]
    if values is None:
        return []
    return list(values) if isinstance(values, (tuple, list, Sequence)) else [values]


def dtype_name(dtype: DTypeLike) -> str | None:
    if dtype is None or isinstance(dtype, str):
        return dtype
    name = str(dtype)
    return name.removeprefix("torch.") if name.startswith("torch.") else np.dtype(dtype).name
