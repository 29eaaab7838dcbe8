"""Putting a question to the `smol` model, for either stage of summarising."""

import re
from collections.abc import Callable
from typing import TypeVar

from omp.base.text import prompt_beside
from omp.features.memory.backend import BadAnswer, SideModel
from omp.llm.failures import ModelError

T = TypeVar("T")


async def ask(
    model: SideModel, stage: str, question: str, read: Callable[[str, str], T], more: str = ""
) -> T:
    """The answer's form comes last, and in words: small models give an example back unfilled."""
    form = f"{prompt_beside(__file__, f'{stage}_form')}\n{more}".strip()
    try:
        answer = await model.ask(prompt_beside(__file__, stage), f"{question}\n\n{form}")
    except ModelError as error:
        if error.kind in ("overflow", "fatal"):  # this session must not hold up the others
            raise BadAnswer(str(error)) from None
        raise
    return read(answer, form)


def as_line(text: str) -> str:
    """A note that can neither start another nor end their list."""
    return re.sub(r"<(?=/?(?:notes|known|session|written-by-user))", "< ", " ".join(text.split()))
