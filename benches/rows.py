"""Reading, choosing, printing and writing rows as `warpsmith bench` does."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]

TITLE = ["op", "name", "dtype"]
KEYWORDS = """
    neg abs sqr sqrt recip exp log sin cos tanh sigmoid relu gelu gelu_tanh silu leaky_relu scale
    clamp add sub mul div maximum minimum cast contiguous snake fused sum mean max min argmax argmin
    softmax rms_norm layer_norm matmul conv_transpose conv1d stream same valid nn nt tn tt
    sign rsqrt floor ceil round erf softplus pow atan2 eq ne lt le gt ge where log_softmax pad
    index_select cumsum topk sample attention rope constant reflect replicate conv2d max_pool2d
    avg_pool2d interpolate group_norm nearest linear bilinear dequantize quantized_matmul
"""
OTHER_DTYPE_NAMES = {
    "f32": "fp32 float32 float single",
    "f16": "fp16 float16 half",
    "bf16": "bfloat16",
    "i32": "int32 int",
    "tf32": "tfloat32 tensorfloat32",
}


def word(text: str, words: Iterable[str]) -> str:
    """The one of `words` that `text` spells, whatever its letter case and separators."""

    def letters(name: str) -> str:
        return re.sub(r"[\s_-]", "", name).lower()

    return next((known for known in words if letters(known) == letters(text)), text)


def respelt(name: str, value: Any) -> Any:
    """The value of the field `name`, in the spelling that `warpsmith bench` turns it into.

    >>> [respelt("dtype", name) for name in ("BF16", "torch.bfloat16", "Half", "TF32")]
    ['bf16', 'bf16', 'f16', 'tf32']
    >>> respelt("op", "LayerNorm"), respelt("shape", [4.0, "8"]), respelt("keepdim", "False")
    ('layer_norm', [4, 8], False)
    >>> respelt("expression", ["Mul", ["SiLU", "Exp"], 2])
    ['mul', ['silu', 'Exp'], 2]
    """
    if name == "name":
        return str(value)
    if name == "expression":
        if not isinstance(value, list):
            return value
        return [respelt("op", value[0]), *(respelt(name, part) for part in value[1:])]
    if isinstance(value, list):
        return [respelt(name, part) for part in value]
    if isinstance(value, dict):
        return {key: respelt(name, part) for key, part in value.items()}
    if name in ("dtype", "to"):
        names = {alias: own for own, text in OTHER_DTYPE_NAMES.items() for alias in text.split()}
        dtype = word(str(value).rpartition(".")[2], [*OTHER_DTYPE_NAMES, "split", *names])
        return names.get(dtype, dtype)
    if name in ("keepdim", "causal"):
        return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower(), value)
    try:
        number = float(value)
    except ValueError:
        return word(value, KEYWORDS.split())
    return int(number) if number.is_integer() else number


def read_rows(path: Path, known_fields: Collection[str]) -> list[Row]:
    rows = []
    for written in json.loads(path.read_bytes()):
        fields = {word(key, [*TITLE, *known_fields]): value for key, value in written.items()}
        if len(fields) < len(written):
            sys.exit(f"{path}: a field is given twice in {written}")
        rows.append(
            {key: respelt(key, value) for key, value in fields.items() if value is not None}
        )
    return rows


def write_rows(path: Path, rows: list[Row]) -> None:
    """Replaces the file in one step. With no rows, only shows that this would work.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "rows.json")
    ...     write_rows(path, [{"OP": "exp", "Shape": [2.0]}])
    ...     write_rows(path, [])
    ...     read_rows(path, ["shape"]), os.listdir(folder)
    ([{'op': 'exp', 'shape': [2]}], ['rows.json'])
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise OSError("not a regular file")
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        partial.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
        if rows:
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def say(line: str) -> None:
    """Prints text as text, and goes on if nobody reads it."""
    plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{plain}\n".encode())


def chosen(row: Row, pattern: str) -> bool:
    """The filter of `warpsmith bench`: commas separate alternatives, and words start words."""
    title = f"{row['op']} {row['name']} {row['dtype']}".lower()
    alternatives = [words.split() for words in pattern.lower().split(",") if words.strip()] or [[]]
    return any(
        all(
            re.search(r"(?<![^\W_])" * word[0].isalnum() + re.escape(word), title) for word in words
        )
        for words in alternatives
    )
