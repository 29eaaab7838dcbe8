"""OpenAI Chat Completions, as OpenAI and the many compatible servers speak it."""

from typing import Any

from omp.base import jsonio
from omp.llm.dialects import Decoder, Dialect, data_url
from omp.llm.dialects.chat_stream import REASONING_FIELDS, THINKING_CHUNK, ChatStream
from omp.llm.dialects.markup import THINK_CLOSE, THINK_OPEN
from omp.llm.messages import (
    AssistantMessage,
    Content,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    text_of,
)
from omp.llm.reply import Reply
from omp.llm.request import Request


class ChatCompletions(Dialect):
    def url(self) -> str:
        return f"{self.model.base_url}/chat/completions"

    def options(self, request: Request) -> dict[str, Any]:
        compat = self.model.compat
        options: dict[str, Any] = {"model": self.model.id, "stream": True}
        if compat.get("supportsUsageInStreaming", True):
            options["stream_options"] = {"include_usage": True}
        if request.output_limit:
            options[compat.get("maxTokensField", "max_tokens")] = request.output_limit
        if compat.get("promptCache") and self.model.id.lstrip("~").startswith("anthropic/"):
            options["cache_control"] = {"type": "ephemeral"}
        if request.tools:
            options["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        return options | self._thinking()

    def preamble(self, request: Request) -> list[Any]:
        return [{"role": "system", "content": request.system}] if request.system else []

    def turn(self, messages: list[Message]) -> list[Any]:
        if replies := [message for message in messages if isinstance(message, AssistantMessage)]:
            return [self._reply(reply) for reply in replies]
        results = [message for message in messages if isinstance(message, ToolResult)]
        items = [self._result(result) for result in results]
        said: list[Content] = [
            m.content for m in messages if not isinstance(m, ToolResult | AssistantMessage)
        ]
        # A tool message holds text only, so its images follow as the user's.
        if images := [block for result in results for block in result.content if isinstance(block, Image)]:
            said.insert(0, (Text("The images from the tool results above:"), *images))
        if said and self.model.compat.get("alternateRoles"):
            if results:
                items.append({"role": "assistant", "content": "Noted."})
            said = [tuple(block for content in said for block in content)]
        return items + [{"role": "user", "content": _user_content(content)} for content in said]

    def decoder(self, reply: Reply, request: Request) -> Decoder:
        return ChatStream(reply, request).decode

    def _thinking(self) -> dict[str, Any]:
        level = self.model.effort
        effort = "none" if level == "off" else level
        if level == "auto":
            return {}
        graded = {} if level == "off" else {"reasoning_effort": effort}
        match self.model.compat.get("thinkingFormat"):
            case "openrouter":
                return {"reasoning": {"effort": effort}}
            case "deepseek":
                return {"thinking": {"type": "disabled" if level == "off" else "enabled"}, **graded}
            case "qwen-chat-template":
                return {"chat_template_kwargs": {"enable_thinking": level != "off"}, **graded}
        return {"reasoning_effort": effort}

    def _reply(self, reply: AssistantMessage) -> dict[str, Any]:
        item: dict[str, Any] = {"role": "assistant", "content": text_of(reply.content)}
        if self.model.compat.get("replayReasoning", True):
            for block in reply.content:
                if isinstance(block, Thinking):
                    _replay(block, item)
        if reply.calls and self.model.compat.get("thinkingFormat") == "deepseek":
            item.setdefault("reasoning_content", "")
        if reply.calls:
            item["tool_calls"] = [_call(call) for call in reply.calls]
        return item

    def _result(self, result: ToolResult) -> dict[str, Any]:
        text = text_of(result.content) or "The image follows."
        name = {"name": result.tool_name} if self.model.compat.get("requiresToolResultName") else {}
        return {"role": "tool", "content": text, "tool_call_id": result.tool_call_id, **name}


def _replay(thought: Thinking, item: dict[str, Any]) -> None:
    """Give a thought back in the form in which it came, which its signature names."""
    form = thought.thinking_signature or ""
    content = item["content"]
    if form in REASONING_FIELDS:
        item[form] = item.get(form, "") + thought.thinking
    elif form.startswith("[{"):
        item["reasoning_details"] = jsonio.loads(form)
    elif form == THINK_OPEN and isinstance(content, str):
        item["content"] = f"{THINK_OPEN}{thought.thinking}{THINK_CLOSE}\n\n{content}"
    elif form.startswith(THINKING_CHUNK):
        chunk = {"type": "thinking", "thinking": [{"type": "text", "text": thought.thinking}]}
        if signature := form.removeprefix(THINKING_CHUNK):
            chunk["signature"] = signature
        if isinstance(content, str):
            content = [{"type": "text", "text": content}] if content else []
            item["content"] = content
        content.insert(sum(each["type"] == "thinking" for each in content), chunk)


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": jsonio.dumps(call.arguments)}
    item: dict[str, Any] = {"id": call.id, "type": "function", "function": function}
    if call.thought_signature:
        item["extra_content"] = {"google": {"thought_signature": call.thought_signature}}
    return item


def _user_content(content: Content) -> str | list[dict[str, Any]]:
    if not any(isinstance(block, Image) for block in content):
        return text_of(content)
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": data_url(block)}}
        for block in content
    ]
