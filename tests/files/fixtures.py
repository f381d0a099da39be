"""The Python side of these tests. Needs numpy and safetensors.

fixtures.py write DIR    writes the files that warpsmith must load
fixtures.py verify DIR   loads the files in DIR/saved, which warpsmith must write byte for byte
"""

import json
import struct
import sys
import zipfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import safetensors
from numpy.typing import NDArray
from safetensors.numpy import load, save_file

COUNT = np.arange(24).reshape(2, 3, 4)
REALS = (COUNT - 5) / 4
BF16_BITS = (REALS.astype("<f4").view("<u4") >> 16).astype("<u2")
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def write_npy(path: Path, array: NDArray[np.generic], version: int = 1) -> None:
    with path.with_suffix(".npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(version, 0))


def write_archives(folder: Path) -> None:
    named: dict[str, Any] = {
        "layer/größe": np.asfortranarray(REALS.astype(">f8")),
        "rank-0": np.array(7, "<i8"),
        "empty": np.zeros((3, 0, 2), "<f4"),
        "labels": np.array(["cat", "dog"]),
    }
    np.savez(folder / "stored.npz", REALS.astype("<f4"), **named)
    np.savez_compressed(folder / "deflated.npz", REALS.astype("<f4"), **named)
    # The records of an archive of many gigabytes.
    with patch.object(zipfile, "ZIP64_LIMIT", 1):
        np.savez_compressed(folder / "zip64.npz", REALS.astype("<f4"), **named)
    np.savez_compressed(folder / "sparse.npz", x=np.pad(np.array([3], "<f4"), (2**20 - 1, 0)))
    # The first members of what `torch.save` writes.
    with zipfile.ZipFile(folder / "pytorch.bin", "w") as checkpoint:
        checkpoint.writestr(zipfile.ZipInfo("pytorch_model/data.pkl"), b"\x80\x02}q\x00.")
        checkpoint.writestr(zipfile.ZipInfo("pytorch_model/byteorder"), "little")


def write(folder: Path) -> None:
    write_archives(folder)
    for version in (1, 2, 3):
        write_npy(folder / f"version-{version}", REALS.astype("<f4"), version)
    write_npy(folder / "fortran", np.asfortranarray(REALS.astype("<f4")))
    write_npy(folder / "big-endian-f4", REALS.astype(">f4"))
    write_npy(folder / "big-endian-fortran-f8", np.asfortranarray(REALS.astype(">f8")))
    write_npy(folder / "big-endian-i2", (COUNT - 5).astype(">i2"))
    write_npy(folder / "f2", REALS.astype("<f2"))
    write_npy(folder / "bf16-bits", BF16_BITS)
    write_npy(folder / "bool", COUNT % 3 == 0)
    write_npy(folder / "rank-0", np.array(2.5, "<f4"))
    write_npy(folder / "empty", np.zeros((3, 0, 2), "<f4"))
    write_npy(folder / "complex", np.zeros(2, "<c8"))
    write_npy(folder / "structured", np.zeros(2, [("a", "<f4")]))

    tensors = {name: REALS.astype(name) for name in ("f2", "f4", "f8")}
    tensors |= {name: (COUNT - 5 * name.startswith("i")).astype(name) for name in INTEGERS}
    tensors |= {"rank-0": np.array(2.5, "<f4"), "empty": np.zeros((3, 0, 2), "<f4")}
    # Just past a tie of f16, by less than f32 can hold; the first integer past i32.
    tensors |= {"past-a-tie": np.array([1 + 2**-11 + 2**-40]), "past-i32": np.array([2**31])}
    save_file(tensors, folder / "types.safetensors", {"author": "fixtures.py"})

    # The package aligns what it writes but reads any file, so it vouches for this one.
    header = json.dumps(
        {
            "byte": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
            "f32": {"dtype": "F32", "shape": [2, 3, 4], "data_offsets": [1, 97]},
            "bf16": {"dtype": "BF16", "shape": [2, 3, 4], "data_offsets": [97, 145]},
        }
    ).ljust(256)
    data = b"\7" + REALS.astype("<f4").tobytes() + BF16_BITS.tobytes()
    unaligned = struct.pack("<Q", len(header)) + header.encode() + data
    assert len(safetensors.deserialize(unaligned)) == 3
    (folder / "unaligned.safetensors").write_bytes(unaligned)


def verify(folder: Path) -> None:
    saved = folder / "saved"
    expected = {
        "f32": REALS.astype("<f4"),
        "f16-transposed": REALS.astype("<f2").swapaxes(1, 2),
        "bf16-bits": BF16_BITS,
        "i64-vector": (COUNT - 5)[0, 0],
        "rank-0": np.array(2.5, "<f4"),
        "empty": np.zeros((3, 0, 2), "<f4"),
    }
    tensors = load((saved / "all.safetensors").read_bytes())
    assert tensors.keys() == expected.keys() - {"bf16-bits"}
    for name, array in expected.items():
        np.testing.assert_array_equal(np.load(saved / f"{name}.npy"), array, strict=True)
    for name, array in tensors.items():
        np.testing.assert_array_equal(array, expected[name], strict=True)
    print(f"NumPy and safetensors read {len(expected) + 1} files rightly")


if __name__ == "__main__":
    {"write": write, "verify": verify}[sys.argv[1]](Path(sys.argv[2]))
