"""Time the examples' models beside torch.compile, each under a CUDA graph, and print the ratios.

Both sides have random weights of the real sizes, so nothing is downloaded. A time is the median of
replays that are queued back to back. Needs torch and transformers.
"""

import argparse
import functools
import multiprocessing
import re
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import peer_models as peers
import torch
from pytorch import laps_ms

ROOT = Path(__file__).resolve().parent.parent
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
REPLAYS = 101


class Peer(NamedTuple):
    build: Callable[[torch.dtype], peers.Work]
    dtype: str
    # With this tuning the compiler writes its own products of a matrix and one row.
    is_tuned: bool = False


class Row(NamedTuple):
    # The example with its arguments, and the name under which it prints the time.
    command: str
    line: str
    peer: Peer


def decode(sizes: peers.LlamaSizes) -> Peer:
    return Peer(functools.partial(peers.llama, sizes, 1), "bf16", is_tuned=True)


def resnet(batch: int) -> Row:
    peer = Peer(functools.partial(peers.resnet_50, batch), "f16")
    return Row(f"models time resnet-50 --batch={batch}", "resnet-50", peer)


DECODE_1B = decode(peers.LLAMA_1B)
PREFILL_1B = Peer(functools.partial(peers.llama, peers.LLAMA_1B, peers.CONTEXT), "bf16")
# PyTorch has no Q4_K, so those rows stand beside its bf16.
ROWS = {
    "llama-1b-decode": Row("llm llama-1b --time", "decode", DECODE_1B),
    "llama-1b-q4_k-decode": Row("llm llama-1b --time --q4-k", "decode", DECODE_1B),
    "smollm-135m-decode": Row("llm smollm-135m --time", "decode", decode(peers.SMOLLM_135M)),
    "llama-1b-prefill": Row("llm llama-1b --time", "prefill", PREFILL_1B),
    "llama-1b-q4_k-prefill": Row("llm llama-1b --time --q4-k", "prefill", PREFILL_1B),
    "whisper-small": Row(
        "models time whisper-small", "whisper-small", Peer(peers.whisper_small, "f16")
    ),
    "resnet-50-batch-64": resnet(64),
    "resnet-50-batch-1": resnet(1),
    "dac-44khz": Row("models time dac-44khz", "dac-44khz", Peer(peers.dac_44khz, "f16")),
}


@functools.cache
def output_of(examples: Path, command: str) -> str:
    example, *arguments = command.split()
    return subprocess.check_output([examples / example, *arguments], text=True)


def our_ms(examples: Path, row: Row, dtype: str, device: str) -> float:
    output = output_of(examples, f"{row.command} --dtype={dtype}" + " --cpu" * (device == "cpu"))
    # The device is matched too, for an example that finds no GPU runs on the CPU.
    found = re.search(rf"^{row.line}: ([\d.]+) ms, .*on {device}", output, re.MULTILINE)
    if not found:
        sys.exit(f"`{row.command}` gave no time of {row.line} on {device}:\n{output}")
    return float(found[1])


@functools.cache
def peer_ms(peer: Peer, dtype: str, device: str) -> float:
    """In a process of its own, as ours is, so that no model inherits another's state."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(compiled_ms, peer, dtype, device).result()


def compiled_ms(peer: Peer, dtype: str, device: str) -> float:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    with torch.device(device):
        model, inputs = peer.build(DTYPES[dtype])
    compiled = torch.compile(model, options={"coordinate_descent_tuning": peer.is_tuned})
    for _ in range(3):
        compiled(*inputs)
    if device == "cpu":
        return 1e3 * statistics.median(timeit.repeat(lambda: compiled(*inputs), number=1, repeat=3))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compiled(*inputs)
    return statistics.median(laps_ms(graph.replay, REPLAYS))


def build_examples() -> Path:
    target = ROOT / "target"
    command = ["cargo", "build", "--release", "--example=llm", "--example=models"]
    subprocess.run([*command, f"--target-dir={target}"], cwd=ROOT, check=True)
    return target / "release/examples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help=f"time only the rows named so: {', '.join(ROWS)}")
    parser.add_argument("--examples", type=Path, help="their folder, if they are already built")
    parser.add_argument("--cpu", action="store_true", help="time both on the CPU, in f32")
    args = parser.parse_args()
    for word in args.words:
        if not any(word in name for name in ROWS):
            parser.error(f"no row has {word!r} in its name")
    if not args.cpu and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --cpu times the CPU")
    examples = args.examples.resolve() if args.examples else build_examples()
    device = "cpu" if args.cpu else "cuda"

    print(f"{'CPU' if args.cpu else torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Model | Type | torch.compile, ms | warpsmith, ms | Speed-up |\n|---|---|--:|--:|--:|")
    for name, row in ROWS.items():
        if not args.words or any(word in name for word in args.words):
            dtype = "f32" if args.cpu else row.peer.dtype
            ours, theirs = our_ms(examples, row, dtype, device), peer_ms(row.peer, dtype, device)
            cells = [name, dtype, f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.2f}x"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
