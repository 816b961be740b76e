"""Runs in KenLM's own environment, for ngrams.py.

peer_kenlm.py score MODEL TEXT    prints the seconds that a loop over the lines takes, and each line's log10
peer_kenlm.py decode ARPA         prints what pyctcdecode makes of an unclear word, with and without the model
"""

import json
import sys
import time

import kenlm


def score(path, text):
    model, times = kenlm.Model(path), []
    with open(text, encoding="utf-8") as file:
        lines = file.read().split("\n")[:-1]
    for _ in range(3):
        start = time.perf_counter()
        scores = [model.score(line) for line in lines]
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "scores": scores}


def decode(path):
    import numpy as np
    from pyctcdecode import build_ctcdecoder

    labels, heard = ["", *" abcdefghijklmnopqrstuvwxyz"], "the stock marcet"
    chances = np.full((len(heard), len(labels)), 1e-4)
    chances[range(len(heard)), [labels.index(letter) for letter in heard]] = 1
    chances[heard.rindex("c"), labels.index("k")] = 0.5
    logits = np.log(chances / chances.sum(1, keepdims=True))
    return [build_ctcdecoder(labels, model).decode(logits) for model in (None, path)]


if __name__ == "__main__":
    print(json.dumps({"score": score, "decode": decode}[sys.argv[1]](*sys.argv[2:])))
