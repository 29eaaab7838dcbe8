"""Mocks that refuse what each hosted provider refuses, as its SDK, manual and users' reports describe it.

A rule takes a request's JSON and headers, and returns the refusal, if there is one.
"""

import json
from hashlib import sha256

from omp.llm.providers import built_in
from tests.support import wire
from tests.support.scripted_model import Reply
from tests.support.sdk_types import check_request
from tests.support.servers import write_providers
from tests.support.wire import ANTHROPIC, CHAT, failure

KEY = "key-0123456789"
USUAL_CHAT_FIELDS = {"model", "messages", "stream", "tools", "max_tokens", "reasoning_effort"}


def invalid(message, **error):
    return failure(400, message, type="invalid_request_error", **error)


def prompt_tokens(body):
    return len(json.dumps(body)) // 4


def signature_of(body, messages):
    """Claude binds a thought to all before it, except for tools that nothing has referred to yet."""
    tools = [tool for tool in body.get("tools", ()) if not tool.get("defer_loading")]
    return sha256(json.dumps([body.get("system"), tools, messages]).encode()).hexdigest()


def anthropic(body, headers):
    thinking = body.get("thinking", {}).get("type")
    if body["max_tokens"] > 128_000:
        return invalid(f"max_tokens: {body['max_tokens']} > 128000, which is the maximum allowed")
    if thinking == "enabled":
        return invalid(
            '"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive".'
        )
    if thinking == "disabled" and "sonnet" in body["model"]:
        return invalid('To turn thinking off on this model, send {"type": "between_tools"} instead.')
    if thinking in ("disabled", "between_tools") and "opus" in body["model"]:
        return invalid(f'"thinking.type.{thinking}" is not supported for this model.')
    for index, message in enumerate(body["messages"]):
        for block in message["content"]:
            if block["type"] == "thinking" and block["signature"] != signature_of(
                body, body["messages"][:index]
            ):
                return invalid(
                    "Invalid `signature` in `thinking` block. It is bound to a different conversation."
                )
            inner = block["content"] if block["type"] == "tool_result" else []
            named = [each["tool_name"] for each in inner if each["type"] == "tool_reference"]
            if named and len(named) < len(inner):
                return invalid("Tool definitions/code execution functions cannot be mixed with other content")
            if set(named) - {tool["name"] for tool in body["tools"]}:
                return invalid("Tool reference not found in available tools")
    return None


def openai(body, headers):
    if "messages" in body and "tools" in body:
        return invalid(
            "Function tools with reasoning_effort are not supported here. Please use /v1/responses."
        )
    if (effort := body.get("reasoning", {}).get("effort")) in ("none", "minimal"):
        message = (
            f"Unsupported value: '{effort}'. Supported values are: 'low', 'medium', 'high', and 'xhigh'."
        )
        return invalid(message, param="reasoning.effort", code="unsupported_value")
    return None


def gemini(body, headers):
    if body["generationConfig"].get("thinkingConfig", {}).get("thinkingLevel") == "MINIMAL":
        return failure(400, "Thinking level MINIMAL is not supported for this model.")
    return None


def xai(body, headers):
    if "summary" in body.get("reasoning", {}):
        return Reply(
            status=400, body=b'{"code":"invalid-argument","error":"Argument not supported: summary"}'
        )
    if body.get("reasoning", {}).get("effort") in ("none", "minimal", "max"):
        return Reply(status=400, body=b'{"code":"invalid-argument","error":"Invalid reasoning effort."}')
    return None


def openrouter(body, headers):
    """With a small balance."""
    if (asked := body.get("max_tokens", 65_536)) > 9000:
        return failure(402, f"You requested up to {asked} tokens, but can only afford 9000.", code=402)
    if body.get("reasoning", {}).get("effort") == "none":
        return failure(400, "Reasoning is mandatory for this endpoint and cannot be disabled.", code=400)
    return None


def groq(body, headers):
    """Its free tier."""
    if (asked := prompt_tokens(body) + body.get("max_tokens", 0)) > 8000:
        message = (
            f"Request too large on tokens per minute (TPM): Limit 8000, Requested {asked}, please reduce"
        )
        return failure(413, message, type="tokens", code="rate_limit_exceeded")
    if body.get("reasoning_effort", "low") not in ("low", "medium", "high"):
        return invalid("`reasoning_effort` must be one of `low`, `medium`, or `high`")
    return _refuse_message_field(body, "reasoning_content")


def cerebras(body, headers):
    if body.get("max_tokens", 0) > 40_960:
        return invalid("max_tokens must be at most 40960")
    return _refuse_message_field(body, "reasoning_content")


def together(body, headers):
    if prompt_tokens(body) + body.get("max_tokens", 0) > 100_000:
        return invalid("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 100000.")
    return None


def fireworks(body, headers):
    if body.get("reasoning_effort", "low") not in ("low", "high", "max"):
        return invalid("reasoning_effort must be 'low', 'high' or 'max'")
    return None


def deepseek(body, headers):
    if any("tool_calls" in message and "reasoning_content" not in message for message in body["messages"]):
        return invalid("The `reasoning_content` in the thinking mode must be passed back to the API.")
    return None


def mistral(body, headers):
    if unknown := set(body) - USUAL_CHAT_FIELDS:
        return failure(422, f"Extra inputs are not permitted: {unknown}")
    if any(len(message.get("tool_call_id", "9 letters")) != 9 for message in body["messages"]):
        return invalid("Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
    return None


def _refuse_message_field(body, field):
    if any(field in message for message in body["messages"]):
        return invalid(f"'messages.2' : property '{field}' is unsupported")
    return None


RULES = {rule.__name__: rule for rule in (anthropic, openai, gemini, xai, openrouter, groq, cerebras)}
RULES |= {rule.__name__: rule for rule in (together, fireworks, deepseek, mistral)} | {"azure": openai}


class Strict:
    """One of the built-in providers, at the scripted model's address."""

    def __init__(self, user, name, *more_rules, **entry):
        self.api = built_in()[name].api
        self.rules = [*more_rules, RULES[name]]
        self._user = user
        write_providers(user, **{name: {"baseUrl": user.model.url, "apiKey": KEY, **entry}})
        user.model.respond = self._respond

    def chat(self, *script, flags=(), prompt="Go.", **options):
        """The script has a `wire.Turn` or a raw `Reply` for each request that the rules let through."""
        self._script = iter(script)
        self.accepted = []
        self.refused = []
        return self._user.run("chat", *flags, "-p", prompt, **options)

    def _respond(self, request):
        body = request.json
        for rule in self.rules:
            if refusal := rule(body, request.headers):
                self.refused.append(body)
                return refusal
        if self.api != CHAT:  # the others extend OpenAI's types
            check_request(self.api, body)
        self.accepted.append(body)
        turn = next(self._script, failure(400, "The script is over."))
        if isinstance(turn, Reply):
            return turn
        if self.api == ANTHROPIC:
            turn.signature = signature_of(body, body["messages"])
        return Reply(body=wire.stream(self.api, turn))
