"""Brings a model of an older format up to the present one, in memory, as it is loaded."""

import json
from typing import Any

from nextword import limits
from nextword.storage.history import pack_history
from nextword.storage.net_config import NetConfig
from nextword.storage.schema import Misstated, from_json
from nextword.storage.state import NEVER, STATE_FILE, StateLayout, StateTensor

_PLAN_NAMES = {
    "rate": "learning_rate",
    "muon_rate": "muon_learning_rate",
    "smoothing": "label_smoothing",
    "decay": "weight_decay",
}


def migrate(entries: dict[str, Any], files: dict[str, Any], prefix: str = "") -> None:
    """Changes the entries of a manifest of format 1 or 2, and its model's files, in place.

    The two are not told apart, as a mix of format 2 can hold a part of format 1. A part's files begin with `prefix`.
    """
    if f"{prefix}history.json" in files:
        history = json.loads(bytes(files.pop(f"{prefix}history.json")))
        files |= {prefix + name: data for name, data in pack_history(history).items()}
    if "longest_line" in entries:  # A count model of very long lines could record more than the limit.
        entries["longest_line"] = min(entries["longest_line"], limits.OUTPUT_TOKENS)
    if "net" in entries:
        _migrate_net(entries)
        files[prefix + STATE_FILE] = _state_file(from_json(NetConfig, entries["net"]))
    for number, part in enumerate(entries.get("mix", {}).get("parts", ()), 1):
        migrate(part, files, f"{prefix}part{number}-")


def _migrate_net(entries: dict[str, Any]) -> None:
    training = entries["training"]
    training.setdefault("device", "cpu")
    plan = {"decay": 0.1, "plateau": 0.3, "cache": 0, "backs_off": False} | training["plan"]
    training["plan"] = {_PLAN_NAMES.get(name, name): value for name, value in plan.items()}
    if "checkpoint" in entries:
        entries["checkpoint"] |= {"options": entries.pop("options"), "data": entries.pop("data")}


def _state_file(config: NetConfig) -> bytes:
    """The `state.json` that the older formats lack.

    The graphs of those formats mask nothing in a Transformer's past or in the cache, so neither can be padded.
    """
    if not (config.heads > 0 and 0 < config.layers <= limits.LAYERS):
        raise Misstated("net")
    cache: tuple[StateTensor, ...] = ()
    if not config.source_vocabulary:
        width = config.hidden if config.textbook and config.arch != "transformer" else config.embedding
        cache = (
            StateTensor("cache.keys", ("B", "N", width), padding=None),
            StateTensor("cache.words", ("B", "N"), "int64", padding=None),
        )
    return StateLayout(tuple(_old_state(config)), tuple(_old_memory(config)), cache).to_json()


def _old_state(config: NetConfig) -> list[StateTensor]:
    if config.arch == "window":
        return [StateTensor("window", ("B", config.context), "int64")]
    if config.arch != "transformer":
        parts = range(2 if config.arch == "lstm" else 1)
        names = [f"layer{layer}.part{part}" for layer in range(config.layers) for part in parts]
        return [StateTensor(name, ("B", config.hidden)) for name in names]
    heads, size = config.heads, config.embedding // config.heads
    state = [StateTensor("positions", ("B", "N+1"), "int64", padding=None, initial_length=1)]
    for layer in range(config.layers):
        state.append(StateTensor(f"layer{layer}.keys", ("B", heads, size, "N"), padding=None))
        state.append(StateTensor(f"layer{layer}.values", ("B", heads, "N", size), padding=None))
    return state


def _old_memory(config: NetConfig) -> list[StateTensor]:
    def keys_and_values(name: str, heads: int, width: int) -> list[StateTensor]:
        keys = StateTensor(f"{name}.keys", ("G", heads, width // heads, "S"))
        return [keys, StateTensor(f"{name}.values", ("G", heads, "S", width // heads))]

    bias = StateTensor("source.bias", ("G", 1, 1, "S"), padding=NEVER)
    if not config.source_vocabulary:
        return []
    if config.arch == "transformer":
        memory = [bias]
        for layer in range(config.layers):
            memory += keys_and_values(f"source{layer}", config.heads, config.embedding)
        return memory
    if not config.attention:
        return []
    if config.textbook:
        return [*keys_and_values("source", 1, config.hidden), bias]
    return [*keys_and_values("source", config.heads, config.embedding), bias]
