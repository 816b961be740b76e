"""A neural model in forms that other programs read: ONNX graphs, and word2vec's text format."""

import json
import os
import re
from pathlib import Path
from typing import Any

from nextword.errors import NextwordError, log
from nextword.ngram.arpa_names import names_of
from nextword.pipeline.spans import MARKERS, PATTERNS
from nextword.runtime.sessions import Sessions
from nextword.storage.folder import MANIFEST, Saved
from nextword.storage.manifest import NetManifest, TranslatorManifest
from nextword.storage.state import STATE_FILE
from nextword.storage.writing import replacing, write_files
from nextword.text.tokens import END, PADDING, RESERVED, START, UNKNOWN, Floats, Tokeniser

_WEIGHTS = "weights.safetensors"
_LARGEST_GRAPH = 2**31 - 2**20  # Bytes. Protocol Buffers cannot hold 2 GiB.
_GRAPHS = {
    "encode": "Reads a batch of sources, and gives the first state and the memory.",
    "step": "Reads one token into each row, and gives the next token's log-probabilities and the next state.",
    "sequence": "Reads whole sequences, and gives the hidden vector after each token and the next state.",
    "output": "Gives the log-probability of each target token, from the hidden vector before it.",
    "cache": "Gives probabilities to tokens of the recent text. Multiply the net's by 1 less their sum, and add them.",
}
_MEANINGS = {
    "source": "[B, S]: each source's ids, then the end id, and padded with the end id",
    "lengths": "[B]: each source's length, with its end id",
    "tokens": "[B, T]: the ids to read. A line begins with the start id",
    "state": "A row for each sequence. From `encode`, or the last call's `next`. A language model's begins as zeros, "
    "where a free axis has length 0; or 1, in a state of integers",
    "next": "The next call's `state` of the same number",
    "memory": "A row for each source. From `encode`, and the same in every call",
    "best": "[1]: how many of the likeliest tokens to list",
    "logprobs": "Natural logarithms: of every token in `step`, and of the targets in `output`",
    "best_logprobs": "[B, best], likeliest first",
    "best_tokens": "[B, best]: their ids",
    "end": "[B]: the end id's log-probability",
    "attention": "The last attention layer's weights, for each head",
    "hidden": "The vectors that tokens are predicted from",
    "keys": "[B, N, H]: the last call's `later_keys`; at first, N is 0",
    "words": "[B, N]: the last call's `later_words`",
    "weights": "[B, T, M]: after each token, a probability for each of the followers",
    "followers": "[B, M]: ids, which may repeat",
    "later_keys": "The next call's `keys`",
    "later_words": "The next call's `words`",
    "targets": "[N, 1]: the ids to score",
}
_TOKENS = {
    "subword": "A SentencePiece model. Encode NFC text with one space put before it, and drop that space on decoding.",
    "word": f"One word on each line, from id {RESERVED}. Split NFC text at spaces.",
    "char": f"A JSON list of characters, from id {RESERVED}. Split NFD text into characters.",
}
_SPANS = (
    "The net was trained on single sentences, with a marker in the place of each span of text that is copied. "
    "Replace what the patterns match by the markers in turn, and put it back where the net writes them. "
    "The patterns are for Python's `re`."
)


def _about_tokens(entry: dict[str, Any]) -> str:
    spaces = " First turn each of Unicode's spaces, and U+200B, into an ASCII space." if entry["unicode_spaces"] else ""
    return _TOKENS[entry["kind"]] + spaces


def write_onnx(saved: Saved[NetManifest], folder: str | os.PathLike[str], overwrite: bool) -> None:
    """The float32 graphs with their weights inside, the tokenisers, and `description.json`."""
    folder, settings, sessions = Path(folder), saved.manifest.to_json(), Sessions(saved.files)
    if (folder / MANIFEST).exists() or folder.is_file():
        raise NextwordError(f"{folder} is a {'file' if folder.is_file() else 'model'}. Export to another folder.")

    def described(arguments: list[Any]) -> list[dict[str, Any]]:
        return [
            {
                "name": each.name,
                "type": each.type,
                "shape": each.shape,
                "about": _MEANINGS[re.sub(r"\d", "", each.name)],
            }
            for each in arguments
        ]

    graphs = {
        f"{name}.onnx": {
            "about": about,
            "inputs": described(sessions.get(name).get_inputs()),
            "outputs": described(sessions.get(name).get_outputs()),
        }
        for name, about in _GRAPHS.items()
        if f"{name}.onnx" in saved.files
    }
    tokenisers = {key: settings[key] for key in ("tokens", "source_tokens") if key in settings}
    description: dict[str, Any] = {
        **{key: settings[key] for key in ("task", "arch", "stream", "output_length", "languages") if key in settings},
        **{key: entry | {"about": _about_tokens(entry)} for key, entry in tokenisers.items()},
        "ids": {"start": START, "end": END, "padding": PADDING, "unknown": UNKNOWN},
        "graphs": graphs,
        "tensors": json.loads(bytes(saved.files[STATE_FILE])),
    }
    if isinstance(saved.manifest, TranslatorManifest) and (pipeline := saved.manifest.pipeline) and pipeline.markers:
        patterns = {kind: each for kind, each in PATTERNS.items() if kind in pipeline.copied}
        description["spans"] = {"about": _SPANS, "markers": MARKERS, "patterns": patterns}
    files = {entry["file"]: saved.files[entry["file"]] for entry in tokenisers.values()}
    for name in graphs:
        if (whole := _with_weights(saved.files[name], saved.files[_WEIGHTS])) is None:
            log.warning(f"{name} would be over ONNX's limit of 2 GB, so it refers to {_WEIGHTS} as external data.")
            files |= {name: saved.files[name], _WEIGHTS: saved.files[_WEIGHTS]}
        else:
            files[name] = whole
    files["description.json"] = json.dumps(description, indent=1).encode()
    write_files({folder / name: data for name, data in files.items()}, overwrite)


def _with_weights(graph: bytes, weights: bytes) -> bytes | None:
    """The graph with a copy of each tensor that it refers to, or None if that is too large."""
    import onnx

    model = onnx.ModelProto.FromString(bytes(graph))
    spans = []
    for tensor in model.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            place = {entry.key: entry.value for entry in tensor.external_data}
            spans.append((tensor, int(place["offset"]), int(place["length"])))
    if len(graph) + sum(length for _, _, length in spans) > _LARGEST_GRAPH:
        return None
    for tensor, offset, length in spans:
        tensor.raw_data = bytes(weights[offset : offset + length])
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return bytes(model.SerializeToString())


def write_word2vec(tokeniser: Tokeniser, vectors: Floats, path: str | os.PathLike[str], overwrite: bool) -> None:
    """Tokens are spelled as in an ARPA file, so that none holds a space."""
    row = b"%s" + b" %.8g" * vectors.shape[1] + b"\n"
    with replacing(path, overwrite) as file:
        file.write(b"%d %d\n" % vectors.shape)
        file.writelines(row % (name, *vector.tolist()) for name, vector in zip(names_of(tokeniser), vectors))
