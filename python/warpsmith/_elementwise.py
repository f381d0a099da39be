"""Elementwise operations. Operands broadcast, and their types are promoted as in PyTorch."""

from typing import Any, Literal

from ._dispatch import DTypeLike, Number, T, dtype_name, is_number, number, operators, side


def _unary(name: str, input: T, out: T | None, parameter: float | None = None) -> T:
    return operators().unary(name, input, parameter, None, out)


def _binary(name: str, input: Any, other: Any, out: Any) -> Any:
    return operators().binary(name, *side(input), *side(other), out)


def _target(input: T, inplace: bool, out: T | None) -> T | None:
    if inplace and out is not None:
        raise ValueError("give inplace=True or out, not both")
    return input if inplace else out


def add(input: T | Number, other: T | Number, *, alpha: Number = 1, out: T | None = None) -> T:
    """`input + alpha * other`."""
    return _binary("add", input, _times(other, alpha), out)


def sub(input: T | Number, other: T | Number, *, alpha: Number = 1, out: T | None = None) -> T:
    """`input - alpha * other`."""
    return _binary("sub", input, _times(other, alpha), out)


def _times(operand: Any, factor: Number) -> Any:
    if factor == 1:
        return operand
    return number(operand) * factor if is_number(operand) else mul(operand, factor)


def mul(input: T | Number, other: T | Number, *, out: T | None = None) -> T:
    """`input * other`."""
    return _binary("mul", input, other, out)


def div(
    input: T | Number,
    other: T | Number,
    *,
    rounding_mode: Literal["trunc", "floor"] | None = None,
    out: T | None = None,
) -> T:
    """`input / other`. Integers give floats, unless they are given a `rounding_mode`."""
    if rounding_mode not in (None, "trunc", "floor"):
        raise ValueError(f"rounding_mode is {rounding_mode!r}, not None, 'trunc' or 'floor'")
    return _binary(rounding_mode or "div", input, other, out)


def pow(input: T | Number, exponent: T | Number, *, out: T | None = None) -> T:
    """`input ** exponent`, where one of them is a float."""
    return _binary("pow", input, exponent, out)


def atan2(input: T, other: T, *, out: T | None = None) -> T:
    """The angle of the point `(other, input)`, from -pi to pi."""
    return _binary("atan2", input, other, out)


def maximum(input: T, other: T, *, out: T | None = None) -> T:
    """The larger of each pair, or NaN if either is NaN."""
    return _binary("maximum", input, other, out)


def minimum(input: T, other: T, *, out: T | None = None) -> T:
    """The smaller of each pair, or NaN if either is NaN."""
    return _binary("minimum", input, other, out)


def eq(input: T, other: T | Number, *, out: T | None = None) -> T:
    """Where `input == other`."""
    return _binary("eq", input, other, out)


def ne(input: T, other: T | Number, *, out: T | None = None) -> T:
    """Where `input != other`."""
    return _binary("ne", input, other, out)


def lt(input: T, other: T | Number, *, out: T | None = None) -> T:
    """Where `input < other`."""
    return _binary("lt", input, other, out)


def le(input: T, other: T | Number, *, out: T | None = None) -> T:
    """Where `input <= other`."""
    return _binary("le", input, other, out)


def gt(input: T, other: T | Number, *, out: T | None = None) -> T:
    """Where `input > other`."""
    return _binary("gt", input, other, out)


def ge(input: T, other: T | Number, *, out: T | None = None) -> T:
    """Where `input >= other`."""
    return _binary("ge", input, other, out)


def logical_and(input: T, other: T, *, out: T | None = None) -> T:
    """Where both are not zero."""
    return _binary("logical_and", input, other, out)


def logical_or(input: T, other: T, *, out: T | None = None) -> T:
    """Where either is not zero."""
    return _binary("logical_or", input, other, out)


def logical_xor(input: T, other: T, *, out: T | None = None) -> T:
    """Where just one is not zero."""
    return _binary("logical_xor", input, other, out)


def logical_not(input: T, *, out: T | None = None) -> T:
    """Where `input` is zero."""
    return _unary("logical_not", input, out)


def isnan(input: T, *, out: T | None = None) -> T:
    """Where `input` is NaN."""
    return _unary("isnan", input, out)


def neg(input: T, *, out: T | None = None) -> T:
    """`-input`."""
    return _unary("neg", input, out)


def abs(input: T, *, out: T | None = None) -> T:
    """The absolute value."""
    return _unary("abs", input, out)


def square(input: T, *, out: T | None = None) -> T:
    """`input * input`."""
    return _unary("square", input, out)


def sign(input: T, *, out: T | None = None) -> T:
    """1, -1 or 0, by the sign."""
    return _unary("sign", input, out)


def sqrt(input: T, *, out: T | None = None) -> T:
    """The square root."""
    return _unary("sqrt", input, out)


def rsqrt(input: T, *, out: T | None = None) -> T:
    """`1 / sqrt(input)`."""
    return _unary("rsqrt", input, out)


def reciprocal(input: T, *, out: T | None = None) -> T:
    """`1 / input`."""
    return _unary("reciprocal", input, out)


def floor(input: T, *, out: T | None = None) -> T:
    """The largest whole number that is not above `input`."""
    return _unary("floor", input, out)


def ceil(input: T, *, out: T | None = None) -> T:
    """The smallest whole number that is not below `input`."""
    return _unary("ceil", input, out)


def round(input: T, *, out: T | None = None) -> T:
    """The nearest whole number; of two, the even one."""
    return _unary("round", input, out)


def exp(input: T, *, out: T | None = None) -> T:
    """`e ** input`."""
    return _unary("exp", input, out)


def log(input: T, *, out: T | None = None) -> T:
    """The natural logarithm."""
    return _unary("log", input, out)


def sin(input: T, *, out: T | None = None) -> T:
    """The sine."""
    return _unary("sin", input, out)


def cos(input: T, *, out: T | None = None) -> T:
    """The cosine."""
    return _unary("cos", input, out)


def tanh(input: T, *, out: T | None = None) -> T:
    """The hyperbolic tangent."""
    return _unary("tanh", input, out)


def erf(input: T, *, out: T | None = None) -> T:
    """The error function."""
    return _unary("erf", input, out)


def sigmoid(input: T, *, out: T | None = None) -> T:
    """`1 / (1 + exp(-input))`."""
    return _unary("sigmoid", input, out)


def clamp(
    input: T,
    min: T | Number | None = None,
    max: T | Number | None = None,
    *,
    out: T | None = None,
) -> T:
    """`minimum(maximum(input, min), max)`, where either bound may be left out."""
    if min is None and max is None:
        raise ValueError("clamp needs min or max")
    if (min is None or is_number(min)) and (max is None or is_number(max)):
        return operators().unary("clamp", input, number(min), number(max), out)
    if max is None:
        return _binary("maximum", input, min, out)
    raised = input if min is None else _binary("maximum", input, min, None)
    return _binary("minimum", raised, max, out)


def where(condition: T, input: T | Number, other: T | Number, *, out: T | None = None) -> T:
    """`input` where `condition` is true, and else `other`."""
    return operators().choose(condition, *side(input), *side(other), out)


def cast(input: T, dtype: DTypeLike, *, out: T | None = None) -> T:
    """A contiguous copy in `dtype`, as `input.to(dtype, copy=True)`.

    A float that is out of an integer type's range saturates, and NaN gives 0.
    """
    return operators().cast(input, dtype_name(dtype), out)


def relu(input: T, inplace: bool = False, *, out: T | None = None) -> T:
    """`maximum(input, 0)`."""
    return _unary("relu", input, _target(input, inplace, out))


def leaky_relu(
    input: T, negative_slope: float = 0.01, inplace: bool = False, *, out: T | None = None
) -> T:
    """`input` where it is positive, else `input * negative_slope`."""
    return _unary("leaky_relu", input, _target(input, inplace, out), negative_slope)


def elu(input: T, alpha: float = 1.0, inplace: bool = False, *, out: T | None = None) -> T:
    """`input` where it is positive, else `alpha * (exp(input) - 1)`."""
    return _unary("elu", input, _target(input, inplace, out), alpha)


def silu(input: T, inplace: bool = False, *, out: T | None = None) -> T:
    """`input * sigmoid(input)`."""
    return _unary("silu", input, _target(input, inplace, out))


def gelu(input: T, approximate: Literal["none", "tanh"] = "none", *, out: T | None = None) -> T:
    """`input` times its standard normal distribution function, or the tanh approximation."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate is {approximate!r}, not 'none' or 'tanh'")
    return _unary("gelu" if approximate == "none" else "gelu_tanh", input, out)


def softplus(input: T, beta: float = 1.0, threshold: float = 20.0, *, out: T | None = None) -> T:
    """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above `threshold`."""
    # From 20 on, the two round to the same float.
    if beta == 1 and threshold >= 20:
        return _unary("softplus", input, out)
    scaled = mul(input, beta)
    smooth = div(_unary("softplus", scaled, None), beta)
    return where(gt(scaled, threshold), input, smooth, out=out)


def snake(input: T, alpha: T, inv_beta: T | None = None, *, out: T | None = None) -> T:
    """`input + sin(alpha * input) ** 2 * inv_beta`, computed in float32.

    The parameters broadcast: for `[batch, channels, time]` they have shape `[channels, 1]`.
    `inv_beta` is by default `1 / (alpha + 1e-9)`, as in DAC.
    """
    return operators().snake(input, alpha, inv_beta, out)
