"""A plain PyTorch language model with the settings of PyTorch's example: two tied LSTM layers of 200, and SGD at 20.

Usage: FOLDER CORE_SECONDS RESULT. The rate falls to zero over the budget's second half, which the example's
does not. Scoring the test set, at each quarter, is not charged.
"""

import json
import math
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, LANES, LENGTH, RATE, DROPOUT = 200, 20, 35, 20, 0.2


class Model(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(size, WIDTH), nn.LSTM(WIDTH, WIDTH, 2, dropout=DROPOUT)
        self.bias, self.drop = nn.Parameter(torch.zeros(size)), nn.Dropout(DROPOUT)
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)

    def losses(self, ids, lanes):
        columns, state = ids[: len(ids) // lanes * lanes].view(lanes, -1).T, None
        for inputs, targets in zip(columns[:-1].split(LENGTH), columns[1:].split(LENGTH)):
            hidden, state = self.lstm(self.drop(self.embedding(inputs)), state)
            state = tuple(part.detach() for part in state)
            logits = F.linear(self.drop(hidden), self.embedding.weight, self.bias)
            yield F.cross_entropy(logits.flatten(0, 1), targets.flatten()), targets.numel()


if __name__ == "__main__":
    torch.manual_seed(1), torch.set_flush_denormal(True)
    words, budget, curve, uncharged = {}, float(sys.argv[2]), [], 0.0
    texts = (Path(sys.argv[1], f"{part}.txt").read_text().replace("\n", " </s> ") for part in ("train", "test"))
    train, test = (torch.tensor([words.setdefault(word, len(words)) for word in text.split()]) for text in texts)
    model = Model(len(words))
    optimiser = torch.optim.SGD(model.parameters(), RATE)
    while len(curve) < 4:
        for loss, _ in model.losses(train, LANES):
            spent = time.process_time() - uncharged
            optimiser.param_groups[0]["lr"] = RATE * max(0, min(1, 2 * (1 - spent / budget)))
            loss.backward(), nn.utils.clip_grad_norm_(model.parameters(), 0.25), optimiser.step(), optimiser.zero_grad()
            if spent > budget * (len(curve) + 1) / 4:
                with torch.no_grad():
                    parts = [(float(loss) * count, count) for loss, count in model.eval().losses(test, 10)]
                total, count = map(sum, zip(*parts))
                curve.append((spent, {"perplexity": math.exp(total / count)}))
                model.train()
                uncharged = time.process_time() - spent
                if len(curve) == 4:
                    break
    Path(sys.argv[3]).write_text(json.dumps(curve))
