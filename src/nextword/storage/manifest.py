"""What the settings in `model.json` must be like, checked before any code relies on them."""

from typing import Any

from nextword import limits
from nextword.text.choice import TOKENISERS


def _number(low: float, high: float, kind: Any = int) -> Any:
    return lambda value: isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high


# A rule is a type, a test, a dict of rules, or a list of one rule for every item.
_TOKENS = {"kind": lambda kind: kind in list(TOKENISERS), "spaced": bool, "file": str}
_EVERY_MODEL = {"arch": str, "tokens": _TOKENS, "parameters": int, "training": dict}
_TASKS: dict[str, dict[str, Any]] = {
    "language model": {"stream": bool, "longest_line": _number(1, limits.OUTPUT_TOKENS)},
    "translator": {
        "source_tokens": _TOKENS,
        "target_is_one_word": bool,
        "output_length": {"ratio": _number(0, 2 * limits.TRAINING_PAIR_TOKENS, int | float), "slack": _number(1, 2048)},
    },
}
_FAMILIES: dict[str, dict[str, Any]] = {
    "net": {
        "vocabulary": int,
        "source_vocabulary": int,
        "embedding": _number(1, limits.WIDTH),
        "embedding_scale": _number(0, 1e3, int | float),
    },
    "ngram": {"counts": [_number(0, 2**32)]},
    "mix": {"weights": [_number(0, 1, int | float)], "parts": [dict]},
}


def misstated(settings: dict[str, Any]) -> str | None:
    """The name of the first entry that is missing or wrong, if any."""
    if (task := settings.get("task")) not in list(_TASKS):
        return "task"
    family = next((name for name in ("ngram", "mix") if name in settings and task != "translator"), "net")
    if wrong := _first_wrong(settings, _EVERY_MODEL | _TASKS[task] | {family: _FAMILIES[family]}):
        return wrong.strip()
    if family == "mix" and len(settings["mix"]["weights"]) != len(settings["mix"]["parts"]):
        return "mix weights"
    if family == "net" and bool(settings["net"]["source_vocabulary"]) != (task == "translator"):
        return "net source_vocabulary"
    return None


def _first_wrong(value: Any, rule: Any, name: str = "") -> str | None:
    if isinstance(rule, dict) and isinstance(value, dict):
        faults = [_first_wrong(value.get(key), each, f"{name} {key}") for key, each in rule.items()]
    elif isinstance(rule, list) and isinstance(value, list) and value:
        faults = [_first_wrong(each, rule[0], name) for each in value]
    else:
        faults = [
            None if (isinstance(value, rule) if isinstance(rule, type) else callable(rule) and rule(value)) else name
        ]
    return next(filter(None, faults), None)
