"""Matching what a user typed against the names of models."""

import re

from omp.base.errors import OmpError, did_you_mean
from omp.llm.request import Model


class UnknownModel(OmpError):
    """No model matches a selector."""


def exact(name: str, models: list[Model]) -> Model | None:
    names = (name, f"{name}:latest")
    return next((model for model in models if model.selector in names or model.id in names), None)


def partial(name: str, models: list[Model]) -> list[Model]:
    """Models whose selectors contain the name; failing that, its words and numbers in order."""
    containing = [model for model in models if name.lower() in model.selector.lower()]
    words = re.findall(r"[^\W\d_]+|\d+", name.lower())
    return containing or [model for model in models if words and _in_order(words, model.selector.lower())]


def _in_order(words: list[str], text: str) -> bool:
    for word in words:
        _, found, text = text.partition(word)
        if not found:
            return False
    return True


def unknown(name: str, models: list[Model]) -> OmpError:
    hint = did_you_mean(name, (model.selector for model in models))
    hint = hint or did_you_mean(name, (model.id for model in models))
    return UnknownModel(f"No model matches `{name}`.{hint or ' See `omp models`.'}")


def is_whole_id(id: str, models: list[Model]) -> bool:
    """`gpt-7` starts as these ids do, so it never means `gpt-7-pro`; `sonnet-4-5` is only part of one."""
    if "anthropic." in id or id.startswith("arn:"):  # Bedrock's
        return True
    family, dash, _ = id.partition("-")
    return bool(dash) and any(model.id.startswith(family) for model in models)
