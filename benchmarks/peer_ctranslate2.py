"""Runs in CTranslate2's own environment, for decoding.py.

peer_ctranslate2.py time MODEL PIECES TEXT    prints the best sentences a second over its settings, for each job
peer_ctranslate2.py convert FOLDER            builds a model from the nextword Transformer in FOLDER/weights.npz
"""

import json
import sys
import time
from pathlib import Path

import ctranslate2
import numpy as np
import sentencepiece


def time_jobs(model, pieces, text):
    tokens = sentencepiece.SentencePieceProcessor(pieces)
    lines = Path(text).read_text(encoding="utf-8").split("\n")[:-1]
    gap = "" if tokens.encode("a", out_type=str)[0].startswith("\u2581") else " "  # Our pieces add no first space.
    results = {}
    for inter, intra in ((2, 1), (1, 2), (1, 1)):
        translator = ctranslate2.Translator(model, compute_type="int8", inter_threads=inter, intra_threads=intra)

        def translate(batch, beam, size, translator=translator):
            found = translator.translate_batch(
                tokens.encode([gap + line for line in batch], out_type=str, num_threads=1),
                beam_size=beam,
                max_batch_size=size,
            )
            return [tokens.decode(each.hypotheses[0]).strip() for each in found]

        for beam in (5, 1):
            translate(lines[:50], beam, 16)
            for size in {(2, 1): (16, 32, 64, 128, 1), (1, 2): (64, 1), (1, 1): (1,)}[inter, intra]:
                start = time.perf_counter()
                outputs = (
                    [translate([line], beam, 1)[0] for line in lines[:300]]
                    if size == 1
                    else translate(lines, beam, size)
                )
                rate, job = (
                    len(outputs) / (time.perf_counter() - start),
                    f"{beam} {'single' if size == 1 else 'batch'}",
                )
                if rate > results.get(job, {"rate": 0})["rate"]:
                    results[job] = {
                        "rate": rate,
                        "settings": f"{inter} x {intra} threads, batch {size}",
                        "outputs": outputs,
                    }
    return results


def convert(folder):
    w, net = dict(np.load(Path(folder, "weights.npz"))), json.loads(Path(folder, "net.json").read_text())
    spec = ctranslate2.specs.TransformerSpec.from_config((net["encoder_layers"], net["layers"]), net["heads"])
    angles = np.arange(512)[:, None] * w["frequencies"]

    def norm(into, name):
        into.gamma, into.beta = w[f"{name}.weight"], w[f"{name}.bias"]

    def attention(into, name, joined):
        norm(into.layer_norm, f"{name}.norm")
        query, key_value, output = (w[f"{name}.attention.{part}.weight"] for part in ("query", "key_value", "output"))
        for linear, weight in zip(
            into.linear, [np.concatenate([query, key_value]), output] if joined else [query, key_value, output]
        ):
            linear.weight = weight

    for side, prefix in ((spec.encoder, "encoder_"), (spec.decoder, "")):
        (side.embeddings[0] if prefix else side.embeddings).weight = w["embedding.weight"] * net["embedding_scale"]
        side.scale_embeddings = False
        side.position_encodings.encodings = np.concatenate([np.sin(angles), np.cos(angles)], 1).astype(np.float32)
        norm(side.layer_norm, f"{prefix}norm")
        for index, layer in enumerate(side.layer):
            attention(layer.self_attention, f"{prefix or 'self_'}attention.{index}", joined=True)
            if not prefix:
                attention(layer.attention, f"source_attention.{index}", joined=False)
            name = f"{prefix}feed_forward.{index}"
            norm(layer.ffn.layer_norm, f"{name}.norm")
            for linear, part in ((layer.ffn.linear_0, "widen"), (layer.ffn.linear_1, "narrow")):
                linear.weight, linear.bias = w[f"{name}.{part}.weight"], w[f"{name}.{part}.bias"]
    spec.decoder.projection.weight, spec.decoder.projection.bias = w["embedding.weight"], w["output_bias"]
    tokens = sentencepiece.SentencePieceProcessor(str(Path(folder, "pieces.model")))
    pieces = tokens.id_to_piece(list(range(tokens.get_piece_size())))
    spec.register_source_vocabulary(pieces), spec.register_target_vocabulary(pieces)
    spec.config.add_source_eos, spec.config.decoder_start_token, spec.config.bos_token = True, "</s>", "</s>"
    spec.validate(), spec.optimize(quantization="int8"), spec.save(folder)


if __name__ == "__main__":
    print(json.dumps({"time": time_jobs, "convert": convert}[sys.argv[1]](*sys.argv[2:])))
