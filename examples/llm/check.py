"""Hold the example to `transformers` on the CPU, from safetensors and from GGUF files.

Usage: check.py LLM        LLM is the built example. Needs torch, transformers and gguf.
"""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Tell me about the 12 tallest mountains."
TEXT = (Path(__file__).resolve().parents[2] / "LICENSE-APACHE").read_text()[:4000]
TOKENS = 32


def llm(model: str | Path, prompt: str, *options: str) -> str:
    command = [sys.argv[1], "--cpu", *options, "--", str(model), prompt]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def ensure_same_tokens(model: str | Path, expected: list[int]) -> None:
    found = [int(id) for id in llm(model, PROMPT, "--ids", f"--max-tokens={TOKENS}").split()]
    if found != expected or len(found) != TOKENS:
        sys.exit(f"{model} gives {found}, and transformers {expected}")
    print(f"{Path(model).name}: the same {TOKENS} tokens")


def ensure_perplexity(model: str | Path, expected: float, relative: float) -> None:
    found = float(llm(model, TEXT, "--perplexity"))
    print(f"{Path(model).name}: perplexity {found:.4f}, against {expected:.4f}")
    if not math.isclose(found, expected, rel_tol=relative):
        sys.exit(f"that is more than {relative} apart")


def write_gguf(path: Path, model: Any, folder: Path, kind: gguf.GGMLQuantizationType) -> Path:
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    controls = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in controls else 1 for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_chat_template(AutoTokenizer.from_pretrained(folder).chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:
            # In GGUF, the two elements that turn together are neighbours.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        stored = kind if weight.dim() == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(weight.detach().numpy(), stored)
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_seeded(work: Path, folder: Path) -> Any:
    """A small model with what SmolLM2 lacks: stretched rotations, its own head, and shards."""
    stretch = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0}
    stretch |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 256}
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 32}
    sizes |= {"vocab_size": 49152, "num_attention_heads": 4, "num_key_value_heads": 2}
    torch.manual_seed(1)
    settings: dict[str, Any] = sizes | {"rope_parameters": stretch, "initializer_range": 0.2}
    model = LlamaForCausalLM(LlamaConfig(**settings))
    model.save_pretrained(work, max_shard_size="15MB")
    shutil.copy(folder / "tokenizer.json", work)
    return model


def main(work: Path) -> None:
    folder = Path(snapshot_download(NAME, allow_patterns=["*.json", "model.safetensors"]))
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": PROMPT}]
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    answer = model.generate(**chat, max_new_tokens=TOKENS, do_sample=False)
    tokens = answer[0, chat["input_ids"].shape[1] :].tolist()
    # `AutoTokenizer` leaves out the file's splitting of digits, which this text would show.
    text = torch.tensor([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids])
    perplexity = model(text, labels=text).loss.exp().item()

    ensure_same_tokens(NAME, tokens)
    ensure_perplexity(folder, perplexity, 1e-4)
    for kind in (gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.BF16):
        ensure_same_tokens(write_gguf(work / f"{kind.name}.gguf", model, folder, kind), tokens)
    quantized = write_gguf(work / "Q8_0.gguf", model, folder, gguf.GGMLQuantizationType.Q8_0)
    ensure_perplexity(quantized, perplexity, 0.01)
    seeded = write_seeded(work / "seeded", folder)
    ensure_perplexity(work / "seeded", seeded(text, labels=text).loss.exp().item(), 1e-4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, torch.no_grad():
        main(Path(name))
