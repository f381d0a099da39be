"""Write the GGUF files of this folder with the `gguf` package, and the values that it reads back.

Needs gguf, numpy and safetensors.
"""

from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from safetensors.numpy import save_file

FOLDER = Path(__file__).resolve().parent
DECODED = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4"
RANDOM = np.random.default_rng(1)


def random_blocks(kind: Type) -> NDArray[np.uint8]:
    """Two rows of 512 weights. Any bytes are a block, so scales are of every size, NaN included."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    return RANDOM.integers(256, size=(2, 512 // weights * size), dtype=np.uint8)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def every_type() -> None:
    writer = gguf.GGUFWriter(FOLDER / "every-type.gguf", "llama")
    writer.add_custom_alignment(64)
    for bits in (8, 16, 32, 64):
        getattr(writer, f"add_uint{bits}")(f"u{bits}", 2**bits - 1)
        getattr(writer, f"add_int{bits}")(f"i{bits}", -(2 ** (bits - 1)))
    writer.add_float32("f32", 0.5)
    writer.add_float64("f64", 0.1)
    writer.add_bool("bool", True)
    writer.add_array("tokens", ["▁a", "b"])
    writer.add_array("bytes", [b"\xff"])
    writer.add_array("nested", [[1, 2], [3]])
    for name in [*DECODED.split(), "IQ2_XXS"]:
        writer.add_tensor(name, random_blocks(Type[name]), raw_dtype=Type[name])
    reals = np.arange(-5, 19, dtype=np.float32).reshape(2, 3, 4) / 4
    writer.add_tensor("F32", reals)
    writer.add_tensor("F16", reals.astype(np.float16))
    writer.add_tensor("BF16", gguf.quantize(reals, Type.BF16), raw_dtype=Type.BF16)
    writer.add_tensor("I32", np.array([1, -2, 3], dtype=np.int32))
    finish(writer)

    tensors = gguf.GGUFReader(FOLDER / "every-type.gguf").tensors
    floats = [tensor for tensor in tensors if tensor.name not in ("IQ2_XXS", "I32")]
    with np.errstate(all="ignore"):
        values = {it.name: gguf.dequantize(it.data, it.tensor_type) for it in floats}
    save_file(values, FOLDER / "every-type.safetensors")


def split() -> None:
    writer = gguf.GGUFWriter(FOLDER / "split.gguf", "llama", split_max_tensors=2)
    for number in range(5):
        writer.add_tensor(f"t{number}", np.full(3, number, dtype=np.float32))
    finish(writer)


if __name__ == "__main__":
    every_type()
    split()
