"""Write the case files for attention, images, masks, indices and sorting, with PyTorch as the judge.

Usage: make_model_cases.py DIR        Needs torch and safetensors; no GPU.

A definition works in float64. It gives the result, and the error that is allowed before rounding;
a result alone is exact.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from make_cases import FLOATS, INF, NAN, Cases, Tensors, ones, randn, ulp, values
from safetensors.torch import save_file
from torch import Tensor

Estimate = tuple[Tensor, Tensor]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    key_lengths: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    window: float = INF,
    softcap: float | None = None,
    rounding: float = 0,
) -> Estimate:
    """`rounding` is what a weight loses on its way into the tensor cores."""
    key, scale = torch.arange(k.shape[2]), q.shape[-1] ** -0.5 if scale is None else scale
    length = (torch.tensor(len(key)) if key_lengths is None else key_lengths).view(-1, 1, 1, 1)
    group = q.shape[1] // k.shape[1]
    k, v = (t.repeat_interleave(group, 1).where(key[:, None] < length, 0) for t in (k, v))
    position = length - q.shape[2] + torch.arange(q.shape[2])[:, None]
    seen = (key < length) & ((key <= position) | (not causal)) & ((position - key).abs() < window)
    scores = q @ k.mT * scale
    if softcap is not None:
        scores = softcap * (scores / softcap).tanh()
    if mask is not None:
        scores = scores.where(mask, -INF) if mask.dtype == torch.bool else scores + mask
    scores = scores.where(seen, -INF)
    weights = scores.softmax(-1).nan_to_num(0)
    reach = (q.abs() @ k.abs().mT * abs(scale)).where(scores > -INF, 0).amax(-1, True)
    return weights @ v, weights @ v.abs() * (rounding + (8 + reach) * 2.0**-20)


def rope(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool) -> Estimate:
    pairs, y, mass = cos.shape[1], x.clone(), torch.zeros_like(x)
    cos, sin = cos[positions][:, None], sin[positions][:, None]
    halves = slice(0, pairs), slice(pairs, 2 * pairs)
    a, b = (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)) if interleaved else halves
    y[..., a], y[..., b] = x[..., a] * cos - x[..., b] * sin, x[..., a] * sin + x[..., b] * cos
    gain = cos.abs().maximum(sin.abs())
    mass[..., a] = mass[..., b] = (x[..., a].abs() + x[..., b].abs()) * gain
    return y, mass * 2.0**-22


def sort(x: Tensor, axis: int, returns: str, descending: bool = False) -> Tensor:
    return getattr(x.sort(dim=axis, descending=descending, stable=True), returns)


def cumsum(x: Tensor, axis: int) -> Tensor | Estimate:
    sums = x.cumsum(axis)
    return (sums, x.abs().cumsum(axis) * 2.0**-20) if x.is_floating_point() else sums


def summed(f: Callable[..., Tensor]) -> Callable[..., Estimate]:
    """The definition of a sum of products of its tensors."""

    def definition(**arguments: Any) -> Estimate:
        sizes = {name: a.abs() if isinstance(a, Tensor) else a for name, a in arguments.items()}
        return f(**arguments), f(**sizes) * 2.0**-20

    return definition


def interpolate(x: Tensor, size: list[int], mode: str, **options: bool) -> Tensor | Estimate:
    y = F.interpolate(x, size, mode=mode, **options)
    if mode == "nearest":
        return y
    # What each input alone becomes shows the outputs that it is a neighbour of.
    units = torch.eye(x[0, 0].numel(), dtype=x.dtype).view(1, -1, *x.shape[2:])
    neighbours = F.interpolate(units, size, mode=mode, **options)[0].flatten(1) > 1e-9
    return y, (x.abs().flatten(2) @ neighbours.double()).view(y.shape) * 2.0**-20


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, groups: int) -> Estimate:
    mass = (F.group_norm(x, groups).abs() + 1).movedim(1, -1) * weight.abs() + bias.abs()
    return F.group_norm(x, groups, weight, bias), mass.movedim(-1, 1) * 2.0**-19 + 2.0**-126


def within(y: Tensor, relative: float, floor: float = 0) -> Estimate:
    return y, (floor + y.abs()) * relative + 2.0**-126


def transcendental(y: Tensor) -> Estimate:
    return y, 3 * ulp(y, torch.float32) + 2.0**-126


DEFINITIONS: dict[str, Callable[..., Tensor | Estimate]] = {
    "attention": attention,
    "rope": rope,
    "conv2d": summed(lambda x, **rest: F.conv2d(x, **rest)),
    "max_pool2d": lambda x, kernel, **options: F.max_pool2d(x, kernel, **options),
    "avg_pool2d": summed(lambda x, kernel, **options: F.avg_pool2d(x, kernel, **options)),
    "adaptive_avg_pool2d": summed(lambda x, size: F.adaptive_avg_pool2d(x, size)),
    "interpolate": interpolate,
    "group_norm": group_norm,
    "cumsum": cumsum,
    "sort": sort,
    "topk": lambda x, k, axis, returns: sort(x, axis, returns, True).narrow(axis, 0, k),
    "gather": lambda x, indices, axis: x.gather(axis, indices),
    "index_select": lambda x, indices: F.embedding(indices, x),
    "index_copy": lambda x, indices, source, axis: x.index_copy(axis, indices, source),
    "index_add": lambda x, indices, source, axis: x.index_add(axis, indices, source),
    "where": lambda lhs, rhs, condition: lhs.where(condition, rhs),
    "pad": lambda x, pad, mode: F.pad(x, pad, mode),
    "flip": lambda x, axes: x.flip(axes),
    "repeat": lambda x, counts: x.repeat(counts),
    "tril": lambda x, diagonal: x.tril(diagonal),
    "var": lambda x, axes: within(x.var(axes), 2.0**-19),
    "log_softmax": lambda x, axis: within(x.log_softmax(axis), 2.0**-22, 8),
    "pow": lambda lhs, rhs: transcendental(lhs.pow(rhs)),
    "atan2": lambda lhs, rhs: transcendental(lhs.atan2(rhs)),
    "erf": lambda x: transcendental(x.erf()),
    "softplus": lambda x: transcendental(F.softplus(x)),
    "elu": lambda x: transcendental(F.elu(x)),
}


def judge(op: str, inputs: Tensors, args: dict[str, Any]) -> Tensors:
    dtype = next(iter(inputs.values())).dtype
    wide = {name: t.double() if t.is_floating_point() else t for name, t in inputs.items()}
    if op == "attention" and dtype != torch.float32:
        args = args | {"rounding": torch.finfo(dtype).eps}
    if op in DEFINITIONS:
        answer = DEFINITIONS[op](**wide, **args)
    else:
        answer = getattr(torch, op)(*wide.values())
    if isinstance(answer, Tensor):
        return {"expected": answer.to(dtype) if answer.is_floating_point() else answer}
    y, slack = answer
    return {"expected": y.to(dtype), "tolerance": (slack + ulp(y, dtype)).nan_to_num(0, 0).float()}


def add(c: Cases, name: str, op: str, inputs: Tensors, **args: Any) -> None:
    tensors = inputs | judge(op, inputs, args)
    save_file(
        {key: t.contiguous().clone() for key, t in tensors.items()},
        c.folder / f"{op}-{name}.safetensors",
        {"op": op, "args": json.dumps(args)},
    )


def qkv(dtype: str, batch: int, heads: list[int], lengths: list[int], size: int) -> Tensors:
    """`heads` and `lengths` are those of the queries, and of the keys."""
    sides = {"q": 0, "k": 1, "v": 1}
    return {name: randn(dtype, batch, heads[i], lengths[i], size) for name, i in sides.items()}


def attentions(c: Cases) -> None:
    for d in FLOATS:
        add(c, f"{d}-plain", "attention", qkv(d, 2, [2, 2], [9, 21], 24))
        add(c, f"{d}-causal-grouped", "attention", qkv(d, 1, [4, 2], [25, 33], 16), causal=True)
    cache = qkv("bf16", 2, [3, 1], [1, 40], 32) | {"key_lengths": values("i32", [7, 40])}
    cache["k"][0, :, 7:] = cache["v"][0, :, 7:] = NAN
    add(c, "unwritten-cache", "attention", cache, causal=True)
    local = qkv("f16", 1, [1, 1], [30, 30], 16)
    add(c, "window-softcap", "attention", local, causal=True, window=4, softcap=2.0, scale=0.5)
    add(c, "window-both-ways", "attention", local, window=3)
    flags = {"mask": torch.arange(6) < torch.tensor([[2], [0], [6]])}
    add(c, "row-with-no-key", "attention", qkv("f16", 1, [2, 2], [3, 6], 8) | flags)
    terms = {"mask": randn("bf16", 2, 1, 4, 11)}
    add(c, "added-mask", "attention", qkv("bf16", 2, [2, 2], [4, 11], 24) | terms)
    uneven = qkv("f16", 1, [3, 2], [2, 2], 8)
    c.add("bad-heads", "attention", uneven, error="key heads do not divide the query heads")
    angles = 9 * randn("f32", 12, 4)
    tables = {"cos": angles.cos(), "sin": angles.sin(), "positions": torch.randint(12, (2, 2))}
    for d, interleaved in zip(FLOATS, (False, True, False), strict=True):
        add(c, d, "rope", {"x": randn(d, 2, 3, 2, 12)} | tables, interleaved=interleaved)


def pointwise(c: Cases) -> None:
    edges = values("f32", [2, NAN, -INF, -2.5, INF, 0.0, -0.0, 1, -1, 0.5, -3, 1.5, 30, 1e-3])
    for op in ("eq", "ne", "lt", "le", "gt", "ge", "pow", "atan2"):
        add(c, "edges", op, {"lhs": edges[:, None], "rhs": edges})
    for op in ("sign", "floor", "ceil", "round", "isnan", "erf", "softplus", "elu"):
        add(c, "edges", op, {"x": edges})
    choice = {"lhs": edges, "rhs": randn("f32", 2, 1), "condition": randn("f32", 2, 14) > 0}
    add(c, "broadcast", "where", choice)
    add(c, "offset", "var", {"x": 1000 + randn("f32", 4, 50)}, axes=[1])
    add(c, "steep", "log_softmax", {"x": 80 * randn("f32", 3, 40)}, axis=1)


def movements(c: Cases) -> None:
    x = {"x": randn("f16", 2, 4, 5)}
    for mode in ("reflect", "replicate"):
        add(c, mode, "pad", x, pad=[4, 1, 2, 3], mode=mode)
    add(c, "outer-axes", "flip", x, axes=[0, -1])
    add(c, "new-axis", "repeat", x, counts=[2, 1, 3, 2])
    add(c, "below", "tril", x, diagonal=-1)
    add(c, "columns", "gather", x | {"indices": torch.randint(5, (2, 3, 7))}, axis=2)
    table = {"x": randn("bf16", 9, 4), "indices": torch.randint(9, (2, 3))}
    add(c, "embedding", "index_select", table)
    rows = {"indices": torch.tensor([3, 0]), "source": randn("f16", 2, 2, 5)}
    add(c, "rows", "index_copy", x | rows, axis=1)
    counts = {"x": ones("i32", 3), "indices": torch.randint(3, (20,)), "source": ones("i32", 20)}
    add(c, "histogram", "index_add", counts, axis=0)


def orders(c: Cases) -> None:
    add(c, "f16-ones", "cumsum", {"x": ones("f16", 3000)}, axis=0)
    add(c, "i64", "cumsum", {"x": torch.randint(2**40, (9, 3))}, axis=0)
    add(c, "bool", "cumsum", {"x": randn("f32", 2, 40) > 0}, axis=1)
    edges = {"x": values("bf16", [2, NAN, -INF, 2, INF, 0.0, -0.0, 1, INF])}
    ties = {"x": randn("f16", 2, 700).round()}
    for returns in ("values", "indices"):
        add(c, f"edges-{returns}", "sort", edges, axis=0, returns=returns)
        add(c, f"ties-{returns}", "topk", ties, k=7, axis=1, returns=returns)
    c.add("too-many", "topk", {"x": ones("f32", 3)}, k=4, axis=0, error="k exceeds the axis")


def images(c: Cases) -> None:
    x = {"x": randn("f32", 2, 4, 9, 7)}
    layer = x | {"weight": randn("f32", 6, 2, 3, 2), "bias": randn("f32", 6)}
    add(c, "options", "conv2d", layer, stride=[2, 1], padding=[1, 2], dilation=[1, 3], groups=2)
    add(c, "same", "conv2d", layer, padding="same", groups=2)
    window = {"kernel": [3, 2], "stride": [2, 3], "padding": [1, 1], "ceil_mode": True}
    add(c, "dilated", "max_pool2d", x, **window, dilation=[2, 1])
    add(c, "padding-counts", "avg_pool2d", x, **window)
    add(c, "padding-left-out", "avg_pool2d", x, **window, count_include_pad=False)
    add(c, "uneven", "adaptive_avg_pool2d", x, size=[8, 10])
    add(c, "nearest", "interpolate", x, size=[18, 3], mode="nearest")
    add(c, "edges", "interpolate", x, size=[18, 4], mode="bilinear")
    add(c, "centres", "interpolate", x, size=[5, 25], mode="bilinear", align_corners=True)
    tables = {"weight": randn("f16", 6), "bias": randn("f16", 6)}
    add(c, "offset", "group_norm", {"x": 50 + randn("f16", 2, 6, 5, 3)} | tables, groups=3)


if __name__ == "__main__":
    cases = Cases(sys.argv[1], seed=1)
    for family in (attentions, pointwise, movements, orders, images):
        family(cases)
