"""Time PyTorch on the rows of a workloads file, by the method of `warpsmith bench`.

`warpsmith bench --peers FILE` merges the JSON that this writes. Where PyTorch has several ways,
the fastest counts. Matmul rows are left to cuBLAS, which `warpsmith bench` runs itself,
unless --matmul is given. PyTorch has nothing for quantised weights and paged caches.
"""

import argparse
import itertools
import math
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from problems import MEANINGFUL_FIELDS, problem, ways
from rows import TITLE, Row, chosen, read_rows, say, write_rows
from torch import Tensor

WORKLOADS = Path(__file__).resolve().parent.parent / "cli/workloads/gpu.json"
CACHE_OVERFLOW = 3
MAX_COPIES = 128
REPLAY_MS = 2
TOTAL_MS = 30


def laps_ms(work: Callable[[], object], count: int) -> list[float]:
    """The device times of `count` runs, queued behind one more so that the GPU never idles."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    for event in events:
        work()
        event.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in itertools.pairwise(events)]


def measure(row: Row) -> Row:
    """The row's time by its fastest way, and by each way that works."""
    timed: dict[str, tuple[float, int]] = {}
    refusals = []
    for way in ways(row):
        try:
            timed[way] = measure_way(row, way)
        except RuntimeError as error:
            refusals.append(error)
    if not timed:
        raise refusals[0]
    us, total_bytes = min(timed.values())
    return {
        **{key: row[key] for key in TITLE},
        "us": round(us, 2),
        "gbps": round(total_bytes / us / 1000),
        "ways": {way: round(us, 2) for way, (us, _) in timed.items()},
    }


def measure_way(row: Row, way: str) -> tuple[float, int]:
    """The microseconds of one call, and the bytes that it reads and writes."""
    torch.backends.cudnn.allow_tf32 = row["dtype"] == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = row["dtype"] == "tf32"
    first, input_bytes = problem(row, way)
    total_bytes = input_bytes + first().nbytes
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    copies = min(math.ceil(CACHE_OVERFLOW * cache_bytes / total_bytes), MAX_COPIES)
    calls = [first] + [problem(row, way)[0] for _ in range(copies - 1)]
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
    return 1000 * statistics.median(laps_ms(graph.replay, rounds)) / count, total_bytes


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
    left_out = ["dequantize", "quantized_matmul", *([] if args.matmul else ["matmul"])]
    rows = [row for row in rows if row["op"] not in left_out and "block_len" not in row]
    rows = [row for row in rows if chosen(row, args.filter)]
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
