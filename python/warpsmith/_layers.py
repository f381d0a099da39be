"""Products, attention, convolutions and norms, as in `torch` and `torch.nn.functional`."""

from typing import Literal

from ._dispatch import DTypeLike, Ints, T, dtype_name, ints, operators

Padding = Ints | Literal["valid", "same"]

_FLOAT32_EPSILON = 2.0**-23


def matmul(input: T, other: T, *, out: T | None = None) -> T:
    """The matrix product of floats. Leading axes broadcast, and a vector is a row or a column."""
    return operators().matmul(input, other, out)


def linear(input: T, weight: T, bias: T | None = None, *, out: T | None = None) -> T:
    """`input @ weight.T + bias`, in one kernel."""
    return operators().linear(input, weight, bias, out)


def scaled_dot_product_attention(
    query: T,
    key: T,
    value: T,
    attn_mask: T | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    out: T | None = None,
) -> T:
    """`softmax(scale * query @ key.mT + attn_mask) @ value`, without storing the scores.

    Tensors are `[..., heads, length, size]`, with sizes up to 512. A bool mask is true where a key
    is seen. `is_causal` lets query `i` see the keys up to `i`. With `enable_gqa`, consecutive heads
    share a key head. A query that sees no key gives zeros.
    """
    if dropout_p != 0:
        raise ValueError(f"dropout_p is {dropout_p}, and must be 0: warpsmith is for inference")
    return operators().attention(query, key, value, attn_mask, is_causal, scale, enable_gqa, out)


def _padding(padding: Padding) -> Ints | None:
    if isinstance(padding, int):
        return padding
    if not isinstance(padding, str):
        return ints(padding)
    if padding not in ("valid", "same"):
        raise ValueError(f"padding is {padding!r}, not 'valid', 'same' or numbers")
    return 0 if padding == "valid" else None


def conv1d(
    input: T,
    weight: T,
    bias: T | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    out: T | None = None,
) -> T:
    """Convolves `[batch, in, length]` with `[out, in / groups, taps]`."""
    options = stride, _padding(padding), None, dilation, groups
    return operators().convolution(1, input, weight, bias, *options, out)


def conv2d(
    input: T,
    weight: T,
    bias: T | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    out: T | None = None,
) -> T:
    """Convolves `[batch, in, height, width]` with `[out, in / groups, rows, columns]`."""
    options = stride, _padding(padding), None, dilation, groups
    return operators().convolution(2, input, weight, bias, *options, out)


def conv_transpose1d(
    input: T,
    weight: T,
    bias: T | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    out: T | None = None,
) -> T:
    """The transposed convolution of `[batch, in, length]`.

    The weight is `[in, out / groups, taps]`.
    """
    options = stride, ints(padding), ints(output_padding), dilation, groups
    return operators().convolution(1, input, weight, bias, *options, out)


def conv_transpose2d(
    input: T,
    weight: T,
    bias: T | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    out: T | None = None,
) -> T:
    """The transposed convolution of `[batch, in, height, width]`.

    The weight is `[in, out / groups, rows, columns]`.
    """
    options = stride, ints(padding), ints(output_padding), dilation, groups
    return operators().convolution(2, input, weight, bias, *options, out)


def softmax(input: T, dim: int, dtype: DTypeLike = None, *, out: T | None = None) -> T:
    """`exp(input)` divided by its sum along `dim`, after any conversion to `dtype`."""
    return operators().softmax(input, dim, False, dtype_name(dtype), out)


def log_softmax(input: T, dim: int, dtype: DTypeLike = None, *, out: T | None = None) -> T:
    """The logarithm of `softmax`, without its underflow."""
    return operators().softmax(input, dim, True, dtype_name(dtype), out)


def layer_norm(
    input: T,
    normalized_shape: Ints,
    weight: T | None = None,
    bias: T | None = None,
    eps: float = 1e-5,
    *,
    out: T | None = None,
) -> T:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last axes."""
    return operators().norm(input, ints(normalized_shape), weight, bias, eps, True, out)


def rms_norm(
    input: T,
    normalized_shape: Ints,
    weight: T | None = None,
    eps: float | None = None,
    *,
    out: T | None = None,
) -> T:
    """`input / sqrt(mean(input ** 2) + eps) * weight`, over the last axes.

    `eps` is by default float32's epsilon.
    """
    eps = _FLOAT32_EPSILON if eps is None else eps
    return operators().norm(input, ints(normalized_shape), weight, None, eps, False, out)


def group_norm(
    input: T,
    num_groups: int,
    weight: T | None = None,
    bias: T | None = None,
    eps: float = 1e-5,
    *,
    out: T | None = None,
) -> T:
    """A layer norm of each group of channels of `[batch, channels, ...]`."""
    return operators().group_norm(input, num_groups, weight, bias, eps, out)
