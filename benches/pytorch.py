"""Time PyTorch on the rows of a workloads file, by the method of `warpsmith bench`.

`warpsmith bench --peers FILE` merges the JSON that this writes. Matmul rows are left to cuBLAS,
which `warpsmith bench` runs itself, unless --matmul is given.
"""

import argparse
import itertools
import math
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from rows import TITLE, Row, chosen, read_rows, say, write_rows
from torch import Tensor

Call = Callable[[], Tensor]

WORKLOADS = Path(__file__).resolve().parent.parent / "cli/workloads/gpu.json"
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "i32": torch.int32}
DTYPES |= dict.fromkeys(["f32", "tf32", "split"], torch.float32)
CONV_OPTIONS = ["stride", "padding", "output_padding", "dilation", "groups"]
BINARY = ["add", "sub", "mul", "div", "maximum", "minimum"]
REDUCTIONS = {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "stream": torch.neg,
    "sqr": torch.square,
    "recip": torch.reciprocal,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "leaky_relu": F.leaky_relu,
    "scale": torch.mul,
    "contiguous": Tensor.contiguous,
}
VIEW_FIELDS = ["shape", "permute"]
# The fields that each operation's rows may have; other operations have VIEW_FIELDS.
FIELDS = {
    "matmul": ["batch", "m", "n", "k", "layout"],
    "conv_transpose": ["batch", "c_in", "c_out", "size", "kernel", *CONV_OPTIONS],
    "conv1d": ["batch", "c_in", "c_out", "size", "kernel", *CONV_OPTIONS],
    "fused": ["inputs", "expression"],
    "stream": ["shape"],
    "cast": [*VIEW_FIELDS, "to"],
    "scale": [*VIEW_FIELDS, "factor"],
    "leaky_relu": [*VIEW_FIELDS, "slope"],
    "clamp": [*VIEW_FIELDS, "min", "max"],
    "softmax": [*VIEW_FIELDS, "axis", "axes"],
    **{op: [*VIEW_FIELDS, "rhs"] for op in BINARY},
    **{op: [*VIEW_FIELDS, "axes", "keepdim"] for op in REDUCTIONS},
    **{op: [*VIEW_FIELDS, "axis", "axes", "keepdim"] for op in ["argmax", "argmin"]},
    **{op: [*VIEW_FIELDS, "axis", "axes", "eps"] for op in ["rms_norm", "layer_norm"]},
}
# Options that only `warpsmith bench` can time.
UNSUPPORTED = "out scale activation input_slope output_scale tf32 precision channels_last packed"
MEANINGFUL_FIELDS = set(UNSUPPORTED.split()).union(*FIELDS.values())
CACHE_OVERFLOW = 3
MAX_COPIES = 128
REPLAY_MS = 2
TOTAL_MS = 30


def function(name: str) -> Callable[..., Tensor]:
    return FUNCTIONS.get(name) or getattr(torch, name)


def evaluate(expression: Any, inputs: dict[str, Tensor]) -> Any:
    """A fused row's expression, as PyTorch's separate operations."""
    if isinstance(expression, list):
        return function(expression[0])(*(evaluate(part, inputs) for part in expression[1:]))
    return inputs[expression] if isinstance(expression, str) else expression


def snake(x: Tensor, alpha: Tensor, inv_beta: Tensor) -> Tensor:
    return (x + (alpha * x).sin().square() * inv_beta).to(x.dtype)


def ensure_supported(row: Row) -> None:
    """Raises if the row states more than this script would time."""
    for name in sorted(MEANINGFUL_FIELDS.difference(FIELDS.get(row["op"], VIEW_FIELDS))):
        if row.get(name) is not None and (name, row[name]) != ("batch", 1):
            raise NotImplementedError(f"the field `{name}` is not supported for {row['op']}")


def single_axis(row: Row, default: int | None) -> Any:
    """The row's `axis`, which may be written as `axes` of one."""
    if "axes" not in row:
        return row.get("axis", default)
    if "axis" in row or len(row["axes"]) != 1:
        raise NotImplementedError(f"{row['op']} takes one axis, in either `axis` or `axes`")
    return row["axes"][0]


def problem(row: Row) -> tuple[Call, int]:
    """One call on fresh inputs, and the bytes of those inputs."""
    ensure_supported(row)
    sizes: list[int] = []

    def randn(*shape: int, dtype: torch.dtype = DTYPES[row["dtype"]]) -> Tensor:
        tensor = torch.randn(shape, dtype=dtype, device="cuda")
        sizes.append(tensor.nbytes)
        return tensor

    if row["op"] == "matmul":
        call = matmul(row, randn)
    elif row["op"] in ("conv_transpose", "conv1d"):
        call = convolution(row, randn)
    else:
        call = memory_bound(row, randn)
    return call, sum(sizes)


def matmul(row: Row, randn: Callable[..., Tensor]) -> Call:
    def operand(letter: str, rows: int, columns: int) -> Tensor:
        batch = [row["batch"]] if row.get("batch", 1) > 1 else []
        return randn(*batch, rows, columns) if letter == "n" else randn(*batch, columns, rows).mT

    layout = row.get("layout", "nn")
    lhs, rhs = operand(layout[0], row["m"], row["k"]), operand(layout[1], row["k"], row["n"])
    return lambda: lhs @ rhs


def convolution(row: Row, randn: Callable[..., Tensor]) -> Call:
    c_in, c_out, groups = row["c_in"], row["c_out"], row.get("groups", 1)
    forward = row["op"] == "conv1d"
    x, bias = randn(row.get("batch", 1), c_in, *row["size"]), randn(c_out)
    weight = randn(
        *((c_out, c_in // groups) if forward else (c_in, c_out // groups)), *row["kernel"]
    )
    conv = getattr(F, "conv1d" if forward else f"conv_transpose{len(row['size'])}d")
    options = {name: row[name] for name in CONV_OPTIONS if name in row}
    return lambda: conv(x, weight, bias, **options)


def memory_bound(row: Row, randn: Callable[..., Tensor]) -> Call:
    op = row["op"]
    if op == "fused":
        inputs = {name: randn(*shape) for name, shape in row["inputs"].items()}
        return lambda: evaluate(row["expression"], inputs)
    shape: list[int] = row.get("shape", [1 << 28]) if op == "stream" else row["shape"]
    x = randn(*shape).permute(row.get("permute", list(range(len(shape)))))
    if op in BINARY:
        rhs = randn(*row.get("rhs", x.shape))
        return lambda: function(op)(x, rhs)
    if op == "snake":
        alpha, inv_beta = (randn(x.shape[-2], 1, dtype=torch.float32) for _ in range(2))
        compiled = torch.compile(snake, dynamic=False)
        return lambda: compiled(x, alpha, inv_beta)
    if op == "cast":
        return lambda: x.to(DTYPES[row["to"]])
    keepdim = row.get("keepdim", False)
    if op in REDUCTIONS:
        return lambda: function(REDUCTIONS[op])(x, row.get("axes", []), keepdim)
    if op in ("argmax", "argmin"):
        return lambda: function(op)(x, single_axis(row, None), keepdim)
    if op == "softmax":
        return lambda: x.softmax(single_axis(row, -1))
    if op in ("rms_norm", "layer_norm"):
        # PyTorch normalises only the last axis, so it gets a view that has the row's axis there.
        lines = x.movedim(single_axis(row, -1), -1)
        weight = randn(lines.shape[-1])
        return lambda: getattr(F, op)(lines, weight.shape, weight, eps=row.get("eps", 1e-5))
    if op == "clamp":
        return lambda: x.clamp(row.get("min"), row.get("max"))
    if op == "scale":
        return lambda: function(op)(x, row.get("factor", 2))
    scalars = [row["slope"]] if "slope" in row else []
    return lambda: function(op)(x, *scalars)


def laps_ms(work: Callable[[], object], count: int) -> list[float]:
    """The device times of `count` runs, queued behind one more so that the GPU never idles."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    for event in events:
        work()
        event.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in itertools.pairwise(events)]


def measure(row: Row) -> Row:
    torch.backends.cudnn.allow_tf32 = row["dtype"] == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = row["dtype"] == "tf32"
    first, input_bytes = problem(row)
    total_bytes = input_bytes + first().nbytes
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    copies = min(math.ceil(CACHE_OVERFLOW * cache_bytes / total_bytes), MAX_COPIES)
    calls = [first] + [problem(row)[0] for _ in range(copies - 1)]
    results: list[Tensor | None] = [call() for call in calls]

    call_ms = laps_ms(first, 1)[0]
    count = copies * math.ceil(min(REPLAY_MS / call_ms, 256) / copies)
    graph = torch.cuda.CUDAGraph()
    # Not `torch.cuda.graph`, which collects garbage and empties the cache for every row.
    graph.capture_begin()
    try:
        for copy in itertools.islice(itertools.cycle(range(copies)), count):
            results[copy] = None
            results[copy] = calls[copy]()
    finally:
        graph.capture_end()
    rounds = max(5, min(15, int(TOTAL_MS / call_ms / count)))
    us = 1000 * statistics.median(laps_ms(graph.replay, rounds)) / count
    names = {key: row[key] for key in TITLE}
    return {**names, "us": round(us, 2), "gbps": round(total_bytes / us / 1000)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="as for `warpsmith bench`")
    parser.add_argument("--workloads", type=Path, default=WORKLOADS)
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--matmul", action="store_true", help="time the matmul rows too")
    args = parser.parse_args()
    if args.json:
        if args.json.resolve() == args.workloads.resolve():
            parser.error("--json would overwrite the workloads")
        try:
            write_rows(args.json, [])
        except OSError as error:
            parser.error(f"--json cannot be written: {args.json}: {error.strerror or error}")
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    # Past its default of 8 shapes, torch.compile would fall back to eager without a word.
    torch._dynamo.config.recompile_limit = 1000
    torch.cuda.set_stream(torch.cuda.Stream())

    rows = read_rows(args.workloads, MEANINGFUL_FIELDS)
    rows = [
        row for row in rows if chosen(row, args.filter) and (args.matmul or row["op"] != "matmul")
    ]
    say(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    results = []
    for row in rows:
        try:
            results.append(measure(row))
        except (RuntimeError, AttributeError, LookupError, TypeError) as error:
            say(f"FAILED {row['op']} {row['name']} {row['dtype']}: {error!r}")
            continue
        say("{op:14} {name:18} {dtype:5} {us:9.1f} us {gbps:6} GB/s".format(**results[-1]))
        # After every row, so that an interrupted run keeps what it measured.
        if args.json:
            write_rows(args.json, results)
    sys.exit(len(results) < len(rows) or not rows)


if __name__ == "__main__":
    main()
