"""The operators as PyTorch's custom ones, `torch.ops.warpsmith.*`, for its compiler and tracer.

Each is declared by its schema and a function that gives its result's shape and type, most often
by asking PyTorch's operation of the same meaning about tensors that have no elements.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _native
from ._dispatch import Number, ints

_LIBRARY = torch.library.Library("warpsmith", "DEF")
_SIDES = "Tensor? input, Scalar input_number, Tensor? other, Scalar other_number"
_OPTION_TYPES = (type(None), bool, int, float, str, list, torch.SymInt, torch.SymFloat)

# Each native operator, in a form that a trace sees.
RECORDED = SimpleNamespace()


def _record(operator: str, *arguments_and_out: Any) -> Any:
    *arguments, out = arguments_and_out
    tensors = [value for value in (*arguments, out) if not isinstance(value, _OPTION_TYPES)]
    is_plain = all(isinstance(tensor, Tensor) for tensor in tensors) and not (
        torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    )
    if not is_plain:
        return _call_untraced(operator, arguments, out)
    result = getattr(torch.ops.warpsmith, operator)(*arguments)
    if out is None:
        return result
    if out.numel() == 0:
        out.resize_(result.shape)
    if out.shape != result.shape or _kind(out) < _kind(result):
        return _call_untraced(operator, arguments, out)
    return out.copy_(result)


def _kind(tensor: Tensor) -> int:
    """The order of `torch.can_cast`, which the compiler cannot trace."""
    return int(tensor.dtype != torch.bool) + int(tensor.dtype.is_floating_point)


@torch.compiler.disable
def _call_untraced(operator: str, arguments: Sequence[Any], out: Any) -> Any:
    """For other libraries' tensors, and so that a refusal is the same as in a plain call."""
    return getattr(_native, operator)(*arguments, out)


def _operator(
    schema: str, *, keeps_format: bool = False
) -> Callable[[Callable[..., Tensor]], None]:
    """A result is contiguous, or if it `keeps_format`, channels-last when the input is."""

    def memory_format(arguments: Sequence[Any]) -> torch.memory_format:
        if keeps_format:
            input = next(value for value in arguments if isinstance(value, Tensor))
            if input.is_contiguous(memory_format=torch.channels_last) and not input.is_contiguous():
                return torch.channels_last
        return torch.contiguous_format

    def declare(alike: Callable[..., Tensor]) -> None:
        name = alike.__name__
        native = getattr(_native, name)

        def compute(*arguments: Any) -> Tensor:
            return native(*arguments, None).contiguous(memory_format=memory_format(arguments))

        def describe(*arguments: Any) -> Tensor:
            like, layout = alike(*arguments), memory_format(arguments)
            return torch.empty(
                like.shape, dtype=like.dtype, device=like.device, memory_format=layout
            )

        _LIBRARY.define(f"{name}({schema}) -> Tensor")
        _LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
        torch.library.register_fake(f"warpsmith::{name}", describe, lib=_LIBRARY)
        setattr(RECORDED, name, partial(_record, name))

    return declare


def _in(input: Tensor, dtype: str | None) -> Tensor:
    return input if dtype is None else input.to(getattr(torch, dtype))


@_operator("str name, Tensor input, Scalar? first, Scalar? second")
def unary(name: str, input: Tensor, first: Number | None, second: Number | None) -> Tensor:
    if name == "clamp":
        return torch.clamp(input, first, second)
    return getattr(torch, name)(input) if hasattr(torch, name) else input


@_operator("Tensor input, str? dtype")
def cast(input: Tensor, dtype: str | None) -> Tensor:
    return _in(input, dtype)


@_operator("Tensor input, Tensor alpha, Tensor? inv_beta")
def snake(input: Tensor, alpha: Tensor, inv_beta: Tensor | None) -> Tensor:
    return (input * alpha * (1 if inv_beta is None else inv_beta)).to(input.dtype)


def _side(tensor: Tensor | None, number: Number) -> Any:
    return number if tensor is None else tensor


@_operator(f"str name, {_SIDES}")
def binary(name: str, input: Any, input_number: Number, other: Any, other_number: Number) -> Tensor:
    like = torch.mul(_side(input, input_number), _side(other, other_number))
    if name in ("eq", "ne", "lt", "le", "gt", "ge") or name.startswith("logical"):
        return like.bool()
    return like / 1 if name in ("div", "atan2") else like


@_operator(f"Tensor condition, {_SIDES}")
def choose(
    condition: Tensor, input: Any, input_number: Number, other: Any, other_number: Number
) -> Tensor:
    return torch.where(condition, _side(input, input_number), _side(other, other_number))


@_operator("str name, Tensor input, int[] dims, bool keepdim, int correction, str? dtype")
def reduce(
    name: str, input: Tensor, dims: list[int], keepdim: bool, correction: int, dtype: str | None
) -> Tensor:
    input, function = _in(input, dtype), getattr(torch, name)
    if name == "cumsum":
        return _in(function(input, *dims), dtype)
    dim = (dims[0] if name.startswith("arg") else dims) if dims else None
    return _in(function(input, dim=dim, keepdim=keepdim), dtype)


@_operator("Tensor input, int dim, bool logarithm, str? dtype")
def softmax(input: Tensor, dim: int, logarithm: bool, dtype: str | None) -> Tensor:
    return _in(input, dtype)


@_operator("Tensor input, SymInt[] shape, Tensor? weight, Tensor? bias, float eps, bool centered")
def norm(input: Tensor, *options: Any) -> Tensor:
    return input


@_operator("Tensor input, int groups, Tensor? weight, Tensor? bias, float eps", keeps_format=True)
def group_norm(input: Tensor, *options: Any) -> Tensor:
    return input


@_operator("Tensor input, Tensor other")
def matmul(input: Tensor, other: Tensor) -> Tensor:
    return torch.matmul(input, other).to(input.dtype)


@_operator("Tensor input, Tensor weight, Tensor? bias")
def linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return input.new_empty(input.shape[:-1] + weight.shape[:-1])


@_operator(
    "Tensor query, Tensor key, Tensor value, Tensor? mask, bool is_causal, float? scale, "
    "bool is_grouped"
)
def attention(query: Tensor, key: Tensor, value: Tensor, *options: Any) -> Tensor:
    _, _, _, is_grouped = options
    outer = [tensor.shape[:-2] for tensor in (query, key, value)]
    if is_grouped and query.dim() > 2 and query.shape[-3] > 1:
        outer[1:] = [torch.Size([*shape[:-1], 1]) for shape in outer[1:]]
    return query.new_empty((*torch.broadcast_shapes(*outer), query.shape[-2], value.shape[-1]))


@_operator(
    "int axes, Tensor input, Tensor weight, Tensor? bias, int[] stride, int[]? padding, "
    "int[]? output_padding, int[] dilation, int groups",
    keeps_format=True,
)
def convolution(axes: int, input: Tensor, weight: Tensor, bias: Any, *options: Any) -> Tensor:
    stride, padding, output_padding, dilation, groups = options
    if output_padding is None:
        function = getattr(functional, f"conv{axes}d")
        like = function(input, weight, None, stride, padding or "same", dilation, groups)
    else:
        function = getattr(functional, f"conv_transpose{axes}d")
        like = function(input, weight, None, stride, padding, output_padding, groups, dilation)
    return like.to(input.dtype)


def _record_convolution(axes: int, input: Any, weight: Any, bias: Any, *options: Any) -> Any:
    """The native one also takes single numbers, where the schema has lists."""
    lists = [None if option is None else ints(option) for option in options[:4]]
    return _record("convolution", axes, input, weight, bias, *lists, *options[4:])


RECORDED.convolution = _record_convolution
