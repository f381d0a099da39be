"""Time the Python package beside eager PyTorch: a call's host time, its memory, and a DAC decoder.

Needs warpsmith, torch and transformers. Runs on the GPU if there is one.
"""

import copy
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import peer_models
import torch
from torch.nn import functional

import warpsmith

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Few enough for the driver's queue to hold them, so that the host never waits for the GPU.
QUEUED_CALLS = 500
MANY_CALLS = 100_000
# Those that count, after one that does not.
ROUNDS = 21


def drain() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def seconds(work: Callable[[], object]) -> float:
    """The host's time in `work`, which starts on an idle device."""
    drain()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def call_us(calls: list[tuple[Callable[..., object], tuple[Any, ...]]]) -> list[float]:
    """Each call's median. They take turns, so that a slow spell of the host is shared by all."""

    def queue(function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        for _ in range(QUEUED_CALLS):
            function(*arguments)

    rounds = [[seconds(partial(queue, *call)) for call in calls] for _ in range(ROUNDS + 1)]
    return [1e6 * statistics.median(own) / QUEUED_CALLS for own in zip(*rounds[1:], strict=True)]


def print_row(name: str, theirs: float, ours: float) -> None:
    print(f"| {name} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.2f}x |", flush=True)


def time_calls(x: torch.Tensor) -> None:
    calls: dict[str, tuple[Any, ...]] = {
        "exp": (x,),
        "add": (x, x),
        "sum": (x, 1),
        "softmax": (x, 1),
        "matmul": (x, x),
        "linear": (x, x, x[0]),
        "conv1d": (x[None], torch.stack([x] * 3, -1)),
    }
    pairs = [
        (function, arguments)
        for name, arguments in calls.items()
        for function in (
            getattr(torch, name, None) or getattr(functional, name),
            getattr(warpsmith, name),
        )
    ]
    times = call_us(pairs)
    for name, theirs, ours in zip(calls, times[::2], times[1::2], strict=True):
        print_row(f"{name}, host µs", theirs, ours)


def time_decoder(dtype: torch.dtype) -> None:
    with torch.device(DEVICE):
        eager: Any
        eager, (latents,) = peer_models.dac_44khz(dtype)
    swapped = warpsmith.swap(copy.deepcopy(eager))
    latents, rounds = (latents, ROUNDS) if DEVICE == "cuda" else (latents[..., :43], 3)

    def milliseconds(decoder: torch.nn.Module) -> float:
        def decode() -> None:
            decoder(latents)
            drain()

        decode()
        return 1e3 * statistics.median(seconds(decode) for _ in range(rounds))

    name = f"DAC decoder, {latents.shape[-1]} frames of {dtype}, ms"
    print_row(name, milliseconds(eager), milliseconds(swapped))


def mebibytes_in_use() -> tuple[float, float]:
    """The process's peak on the host, and all that is taken on the GPU."""
    free, total = torch.cuda.mem_get_info() if DEVICE == "cuda" else (0, 0)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10, (total - free) / 2**20


def growth(x: torch.Tensor) -> str:
    warpsmith.matmul(x, x)
    before = mebibytes_in_use()
    for _ in range(MANY_CALLS):
        warpsmith.matmul(x, x)
    host, gpu = (after - start for start, after in zip(before, mebibytes_in_use(), strict=True))
    return f"{MANY_CALLS:,} calls took {host:.1f} MiB more on the host and {gpu:.1f} on the GPU"


def main() -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    x = torch.randn(32, 32, device=DEVICE)
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"
    print(f"{name}, PyTorch {torch.__version__}\n\n{growth(x)}\n")
    print("| Work | PyTorch | warpsmith | Speed-up |\n|---|--:|--:|--:|")
    time_calls(x)
    for dtype in [torch.float32] + [torch.float16, torch.bfloat16] * (DEVICE == "cuda"):
        time_decoder(dtype)


if __name__ == "__main__":
    main()
