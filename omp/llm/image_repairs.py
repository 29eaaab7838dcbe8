"""Which images to leave out of a request that is refused for them."""

import re

from omp.base.text import count
from omp.llm.dialects.history import image_keys
from omp.llm.failures import ModelError
from omp.llm.learned import Repair
from omp.llm.messages import AssistantMessage, Image
from omp.llm.request import Request

MOST_GUESSES = 6
_TOO_MANY = r"many.image|[0-9] image(s|\(s\))|number of image|image count"
_NO_VISION = r"\bvision|multi-?modal|content must be a string|support images?( input|\.|$)"


def fewer_images(error: ModelError, request: Request) -> Repair | None:
    """Leave out the older half, so that the next few images do not cost the prompt cache again."""
    too_heavy = (error.status == 413 or "payload size" in error.said) and "token" not in error.said
    too_many = error.kind == "fatal" and re.search(_TOO_MANY, error.said)
    left_out = _left_out(request)
    if not ((too_heavy or too_many) and (sizes := _sizes(request, left_out))):
        return None
    largest = max(sizes, key=sizes.__getitem__)
    if too_heavy and sizes[largest] > sum(sizes.values()) * 2 // 3:  # the others would free little
        return _leaving_out([largest], left_out, error)
    return _leaving_out(list(sizes)[: (len(sizes) + 1) // 2], left_out, error)


def refused_image(made: list[Repair], error: ModelError, request: Request) -> Repair | None:
    """Errors seldom say which image it is, so each try leaves out others."""
    if not re.search(f"image|{_NO_VISION}", error.said):
        return None
    tried = [repair.suspects for repair in made if repair.suspects]
    left_out = [key for key in _left_out(request) if not (tried and key in tried[-1])]
    untried = (guess for guess in _guesses(error, request, left_out) if guess and guess not in tried)
    suspects = next(untried, ())
    return _leaving_out(list(suspects), left_out, error, suspects) if suspects else None


def _guesses(error: ModelError, request: Request, left_out: list[str]) -> list[tuple[str, ...]]:
    """The smallest loss first. Images that the model has already answered to are the least likely."""
    messages = request.messages
    replies = [index for index, message in enumerate(messages) if isinstance(message, AssistantMessage)]
    sizes = _sizes(request, left_out)
    new = tuple(_sizes(request, left_out, replies[-1] if replies else 0))
    if re.search(_NO_VISION, error.said):
        return [tuple(sizes)]
    if error.kind == "policy":  # an image that is not allowed is not sent again to find out which it is
        return [new, tuple(sizes)]
    likely = sorted(new or sizes, key=sizes.__getitem__, reverse=True)
    groups = [tuple(likely[start::MOST_GUESSES]) for start in range(MOST_GUESSES)]
    return [*groups, new, tuple(key for key in sizes if key not in new), tuple(sizes)]


def _left_out(request: Request) -> list[str]:
    return list(request.model.compat.get("leftOutImages", ()))


def _sizes(request: Request, left_out: list[str], start: int = 0) -> dict[str, int]:
    """Of the images that are sent, oldest first."""
    sizes = {}
    for message in request.messages[start:] if request.model.images else ():
        for index, key in image_keys(message).items():
            if isinstance(image := message.content[index], Image) and key not in left_out:
                sizes[key] = len(image.data)
    return sizes


def _leaving_out(
    keys: list[str], left_out: list[str], error: ModelError, suspects: tuple[str, ...] = ()
) -> Repair:
    cause = str(error).removesuffix(" The conversation no longer fits the model's window.")
    notice = f"{cause} Going on without {count(len(keys), 'image')}."
    compat = {"leftOutImages": left_out + keys}
    return Repair(compat=compat, lasts="conversation", notice=notice, suspects=suspects)
