"""Translates standard input by argmax, with only ONNX Runtime, NumPy and SentencePiece.

nextword export MODEL --onnx FOLDER
python translate_onnx.py FOLDER < lines.txt

Each line is one sentence, in its usual case. Numbers, URLs and placeholders go through the net as markers. The rest of
what nextword does for real text is left out: it finds sentences, copies names, places tags and checks each output.
"""

import itertools
import json
import math
import os
import re
import sys
from pathlib import Path
from unicodedata import normalize

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from onnxruntime import InferenceSession
from sentencepiece import SentencePieceProcessor

START, END, UNKNOWN = 0, 0, 1
folder = Path(sys.argv[1])
about = json.loads((folder / "description.json").read_bytes())
encode, step = (InferenceSession(folder / f"{name}.onnx") for name in ("encode", "step"))


def tokeniser(entry):
    """A function from text to ids, one from ids to text, and the ids that are never written."""
    data = (folder / entry["file"]).read_bytes()
    if entry["kind"] == "subword":
        pieces = SentencePieceProcessor(model_proto=data)
        never = [UNKNOWN, pieces.piece_to_id("<0x0A>")]
        return lambda text: pieces.encode(" " + text), lambda ids: pieces.decode(ids).removeprefix(" "), never
    words = entry["kind"] == "word"
    symbols = [None, None, *(data.decode().split("\n") if words else json.loads(data))]
    known = {symbol: number for number, symbol in enumerate(symbols)}
    return (
        lambda text: [known.get(each, UNKNOWN) for each in (text.split() if words else normalize("NFD", text))],
        lambda ids: (" " * words).join(symbols[each] for each in ids),
        [UNKNOWN],
    )


(to_ids, _, _), (_, to_text, never) = tokeniser(about["source_tokens"]), tokeniser(about["tokens"])


def run(session, feed):
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed)))


def translate(line):
    source = [*to_ids(normalize("NFC", line)), END]
    feed = run(encode, {"source": np.array([source]), "lengths": np.array([len(source)])})
    written = [START]
    for _ in range(math.ceil(about["output_length"]["ratio"] * len(source)) + about["output_length"]["slack"]):
        outputs = run(step, feed | {"tokens": np.array([written[-1:]]), "best": np.array([1])})
        logprobs = outputs["logprobs"][0]
        logprobs[never if written[1:] else [*never, END]] = -np.inf
        if (token := int(logprobs.argmax())) == END:
            break
        written.append(token)
        feed |= {name.replace("next", "state"): value for name, value in outputs.items() if name.startswith("next")}
    return normalize("NFC", to_text(written[1:]))


def translate_with_spans(line):
    if not (spans := about.get("spans")):
        return translate(line)
    markers, hidden = itertools.cycle(spans["markers"]), {marker: [] for marker in spans["markers"]}

    def hide(span):
        hidden[marker := next(markers)].append(span[0])
        return marker

    output = translate(re.sub("|".join(spans["patterns"].values()), hide, line))
    return re.sub(f"[{spans['markers']}]", lambda marker: (hidden[marker[0]] or [""]).pop(0), output)


for line in sys.stdin:
    print(translate_with_spans(line.strip()) if line.strip() else "", flush=True)
