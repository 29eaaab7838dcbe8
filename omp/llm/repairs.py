"""Requests that a provider refuses for their form, and the change that gets each accepted.

A rule looks at what the error is about and at what the request held. A wrong guess costs one request, since
a repair is kept only if the request then succeeds.
"""

import re
from collections.abc import Callable
from functools import partial

from omp.base.ids import now_ms
from omp.llm.dialects.anthropic import DEFAULT_OUTPUT_LIMIT
from omp.llm.failures import ModelError
from omp.llm.image_repairs import fewer_images, refused_image
from omp.llm.learned import Repair
from omp.llm.messages import AssistantMessage, Thinking
from omp.llm.request import LEVELS, Request
from omp.llm.sizing import SMALLEST_LIMIT, stated_window

MESSAGES_APIS = ("anthropic-messages", "bedrock-messages", "vertex-messages")
_SWITCHES: dict[str, dict[str, bool | str]] = {
    r"must alternate|expected last role|unexpected role": {"alternateRoles": True},
    r"use .max_completion_tokens": {"maxTokensField": "max_completion_tokens"},
    r"verified to generate reasoning summaries|reasoning\.summary": {"reasoningSummary": False},
    r"cache_control": {"promptCache": False},
    r"eager_input_streaming": {"eagerToolStreaming": False},
    r"stream_options": {"supportsUsageInStreaming": False},
    r"defer_loading|deferred|tool.reference|additional_tools|tool.search": {"toolSearch": False},
}
_OUTPUT_LIMIT = r"max_?(new_|output_?|completion_)?tokens|(completion|output) tokens|the (completion|output)"
# A local server's refusal may come as a 500. One that is only a hiccup must teach nothing.
_REFUSED = (
    r"support|template|jinja|invalid|must |expected|decrypt|(could not|failed to) (process|load|decode)"
)
_USUAL_LEVELS = ("low", "medium", "high")
ROOM_FOR_A_REPLY = 4096
_Rule = Callable[[ModelError, Request], Repair | None]


def repair_for(error: ModelError, request: Request, made: list[Repair]) -> Repair | None:
    """What to change in a request, which already has the repairs `made` for it."""
    other_image = partial(refused_image, made)
    rules: list[_Rule] = [_affordable_limit, _rate_allowance, fewer_images, _room_for_the_limit]
    if error.kind == "policy":  # only an image that is not allowed can be done without
        rules = [other_image] if "content_policy" in error.said else []
    elif error.kind == "fatal" or (error.status == 500 and re.search(_REFUSED, error.said)):
        rules += [_other_api, _switch, _lower_limit, other_image, _unreplayed_reasoning, _thinking]
        if not any("replayReasoningSince" in repair.compat for repair in made):
            rules.insert(0, _stale_reasoning)
    for rule in rules:
        repair = rule(error, request)
        if repair and repair.applied_to(request.model) != request.model:
            return repair
    return None


def _other_api(error: ModelError, request: Request) -> Repair | None:
    if request.model.api == "openai-completions" and re.search(r"v1/responses|responses api", error.said):
        return Repair(api="openai-responses")
    return None


def _switch(error: ModelError, request: Request) -> Repair | None:
    for pattern, compat in _SWITCHES.items():
        if re.search(pattern, error.said) and not compat.items() <= request.model.compat.items():
            return Repair(compat=compat)
    return None


# The output limit


def _ceiling(tokens: int) -> Repair:
    return Repair(compat={"outputCeiling": tokens}, lasts="request")


def _allowance(tokens: int) -> Repair:
    """Of the prompt and the output limit together."""
    return Repair(compat={"tokenAllowance": tokens}, lasts="process")


def _affordable_limit(error: ModelError, request: Request) -> Repair | None:
    """OpenRouter reserves the price of the longest reply that is asked for."""
    afforded = re.search(r"can only afford ([0-9]{1,9})", error.said)
    tokens = int(afforded[1]) * 9 // 10 if afforded else 0  # each request lowers the balance
    if tokens < SMALLEST_LIMIT:
        return None
    notice = f"The credit at {request.model.provider} pays for replies of {tokens:,} tokens."
    return Repair(compat={"outputCeiling": tokens}, lasts="process", notice=notice)


def _rate_allowance(error: ModelError, request: Request) -> Repair | None:
    """Groq refuses a request whose prompt and output limit together exceed a minute's tokens."""
    sizes = re.search(r"limit:? ([0-9]{1,9}), requested:? ([0-9]{1,9})", error.said)
    if not (sizes and request.output_limit):
        return None
    allowance = int(sizes[1])
    room = allowance - (int(sizes[2]) - request.output_limit)
    if not SMALLEST_LIMIT <= room < request.output_limit:
        return None
    if request.model.compat.get("tokenAllowance") == allowance:  # the estimate of the prompt was too low
        return _ceiling(room)
    return _allowance(allowance)


def _room_for_the_limit(error: ModelError, request: Request) -> Repair | None:
    """The prompt may well fit, if less is set aside for the reply."""
    limit = request.output_limit or 0
    if error.kind != "overflow" or limit <= ROOM_FOR_A_REPLY or not re.search(_OUTPUT_LIMIT, error.said):
        return None
    model = request.model
    stated = stated_window(error.said)
    if 0 < stated < model.compat.get("tokenAllowance", model.context_window):
        return _allowance(stated)
    return _ceiling(max(limit // 4, ROOM_FOR_A_REPLY))


def _lower_limit(error: ModelError, request: Request) -> Repair | None:
    limit = request.output_limit or DEFAULT_OUTPUT_LIMIT
    if not re.search(_OUTPUT_LIMIT, error.said) or "budget" in error.said:
        return None
    numbers = map(int, re.findall(r"(?<![\w-])[0-9]{4,9}\b", re.sub(r"(?<=\d),(?=\d{3})", "", error.said)))
    stated = max((number for number in numbers if number < limit), default=0)
    return Repair(max_tokens=stated) if stated else None


# Reasoning


def _stale_reasoning(error: ModelError, request: Request) -> Repair | None:
    """Signatures are bound to the history and the account, and either may have changed."""
    is_about_them = re.search(r"signature|decrypt|encrypted.content|cannot be modified", error.said)
    if is_about_them and any(isinstance(message, AssistantMessage) for message in request.messages):
        return Repair(compat={"replayReasoningSince": now_ms()}, lasts="conversation")
    return None


def _unreplayed_reasoning(error: ModelError, request: Request) -> Repair | None:
    """Some servers send reasoning in a field that they do not take back."""
    blocks = (block for message in request.messages for block in message.content)
    is_about_it = "message" in error.said and re.search(r"reasoning(?![ ._]effort)|thinking", error.said)
    is_chat = request.model.api == "openai-completions"
    if is_chat and is_about_it and any(isinstance(block, Thinking) for block in blocks):
        return Repair(compat={"replayReasoning": False})
    return None


def _thinking(error: ModelError, request: Request) -> Repair | None:
    model = request.model
    said = error.said
    if not (
        model.reasoning
        and re.search(r"reasoning|thinking|think value|effort|encrypted content|unsupported.value", said)
    ):
        return None
    sent = model.effort
    if model.api in MESSAGES_APIS and (form := _other_thinking_form(said, request)):
        return form
    if re.search(r"messages\.[0-9]", said):  # the fault lies in this history, and not in the level
        return Repair(reasoning=False, lasts="request")
    if sent == "auto":
        return Repair(reasoning=False)
    words = set(re.findall(r"\w+", said))
    if "none" in words:
        words.add("off")
    named = [level for level in LEVELS if level in words]
    offered = [level for level in named if level != sent]
    if offered or named or sent not in _USUAL_LEVELS:
        left = [level for level in model.levels or LEVELS if level != sent]
        return Repair(levels=tuple([level for level in offered if level in left] or left or ["auto"]))
    return Repair(levels=("auto",))


def _other_thinking_form(said: str, request: Request) -> Repair | None:
    """Claude's versions differ in how thinking is switched on and off."""
    compat = request.model.compat
    sent = request.model.effort
    if sent == "off" and "between_tools" in said and "thinksBetweenTools" not in compat:
        return Repair(compat={"thinksBetweenTools": True})
    if sent not in ("off", "auto") and "adaptive" in said and "formIsLearned" not in compat:
        return Repair(compat={"adaptiveThinking": not compat.get("adaptiveThinking"), "formIsLearned": True})
    return None
