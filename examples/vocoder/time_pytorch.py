"""Time the same decoder under torch.compile, with cuDNN autotuned, in a CUDA graph."""

import argparse
import itertools
import statistics

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
STRIDES = [8, 8, 4]
DILATIONS = [(1, 2), (2, 6), (3, 12)]


def decode(tensors: dict[str, torch.Tensor]) -> torch.Tensor:
    def conv(x: torch.Tensor, name: str, dilation: int = 1) -> torch.Tensor:
        weight, bias = tensors[f"dec.{name}.weight"], tensors.get(f"dec.{name}.bias")
        return F.conv1d(x, weight, bias, padding=weight.shape[2] // 2 * dilation, dilation=dilation)

    def block(x: torch.Tensor, index: int) -> torch.Tensor:
        for layer, dilation in enumerate(DILATIONS[index % 3]):
            x = x + conv(F.leaky_relu(x, 0.1), f"resblocks.{index}.convs.{layer}", dilation)
        return x

    x = conv(tensors["latent"], "conv_pre")
    for stage, stride in enumerate(STRIDES):
        weight, bias = tensors[f"dec.ups.{stage}.weight"], tensors[f"dec.ups.{stage}.bias"]
        x = F.conv_transpose1d(F.leaky_relu(x, 0.1), weight, bias, stride, stride // 2)
        x = (block(x, 3 * stage) + block(x, 3 * stage + 1) + block(x, 3 * stage + 2)) / 3
    return conv(F.leaky_relu(x, 0.01), "conv_post").tanh()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", help="the file that export.py wrote")
    parser.add_argument("--dtype", choices=DTYPES, default="f16")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False

    stored = load_file(args.voice, device="cuda")
    tensors = {name: tensor.to(DTYPES[args.dtype]) for name, tensor in stored.items()}
    compiled = torch.compile(decode)
    for _ in range(3):
        compiled(tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        audio = compiled(tensors)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(102)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()

    ms = statistics.median(start.elapsed_time(end) for start, end in itertools.pairwise(events))
    db = 20 * torch.log10(stored["audio"].norm() / (audio.float() - stored["audio"]).norm())
    frames = stored["latent"].shape[2]
    print(f"torch.compile: {frames} frames in {ms:.3f} ms ({args.dtype})")
    print(f"{db:.1f} dB against ONNX Runtime")


if __name__ == "__main__":
    main()
