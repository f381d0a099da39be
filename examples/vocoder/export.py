"""Export the decoder of the Piper voice en_US-ljspeech-medium, with one sentence to decode.

Writes the `dec.*` weights, and ONNX Runtime's decoder input and output as `latent` and `audio`.
Needs huggingface_hub, numpy, onnx, onnxruntime and safetensors.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

REPOSITORY = "rhasspy/piper-voices"
MODEL = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
DECODER_INPUT = "/Mul_7_output_0"
# "The quick brown fox jumps over the lazy dog, and every kernel here is written in Rust."
SENTENCE = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ˈɛvɹi kˈɜːnəl hˈɪɹ ɪz ɹˈɪʔn̩ ɪn ɹˈʌst."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--phonemes", default=SENTENCE, help="what to say, in espeak's IPA")
    parser.add_argument("--length-scale", type=float, default=1.0, help="above 1 is slower")
    args = parser.parse_args()

    model = onnx.load(hf_hub_download(REPOSITORY, MODEL))
    config = json.loads(Path(hf_hub_download(REPOSITORY, f"{MODEL}.json")).read_bytes())
    symbols = config["phoneme_id_map"]
    if unknown := set(args.phonemes) - set(symbols):
        parser.error(f"the voice has no phonemes {sorted(unknown)}")
    # Piper brackets a sentence with ^ and $, and puts _ between symbols.
    ids = [symbols[symbol][0] for symbol in "_".join(f"^{args.phonemes}$")]

    model.graph.output.append(onnx.ValueInfoProto(name=DECODER_INPUT))
    onnxruntime.set_seed(1)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    scales = [config["inference"]["noise_scale"], args.length_scale, config["inference"]["noise_w"]]
    inputs = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }
    audio, latent = session.run(["output", DECODER_INPUT], inputs)

    weights = {
        weight.name: onnx.numpy_helper.to_array(weight)
        for weight in model.graph.initializer
        if weight.name.startswith("dec.")
    }
    save_file({**weights, "latent": latent, "audio": audio.reshape(1, 1, -1)}, args.output)
    print(f"{args.output}: {len(weights)} weights, {latent.shape[2]} frames")


if __name__ == "__main__":
    main()
