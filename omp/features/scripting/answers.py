"""Holds each answer to a JSON Schema, and has the model correct one that does not fit."""

from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from omp.agent.answer import json_in
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.llm.messages import AssistantMessage, UserMessage, View, note, text_of

MAX_CORRECTIONS = 3
SHOWN_FAULTS = 5
ORDER = "A program reads your final answer. Give only one JSON value, which fits this JSON Schema:"


class ShapedAnswers(Extension):
    def __init__(self, host: Host, schema: dict[str, Any]) -> None:
        super().__init__(host)
        self._schema = schema
        self._corrections = 0

    def for_helper(self, host: Host) -> Extension | None:
        return None

    async def start(self) -> None:
        if not isinstance(self._schema.get("$schema", ""), str):
            raise OmpError("The output schema is not valid: `$schema` must be text.")
        kind = validator_for(self._schema, default=Draft202012Validator)
        try:
            kind.check_schema(self._schema)
        except SchemaError as error:
            raise OmpError(
                f"The output schema is not valid at {error.json_path}: {one_line(error.message, 200)}."
            ) from None
        # With an empty registry, a reference to an address is refused and not fetched.
        self._validator = kind(self._schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def prompt(self) -> str:
        return f"{ORDER}\n{jsonio.dumps(self._schema)}"

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._corrections = 0
        return message

    async def after_turn(self, reply: AssistantMessage) -> None:
        if reply.calls or reply.stop_reason == "length" or self.host.inbox.wants_turn:
            return
        faults = "; ".join(self._faults(text_of(reply.content)))
        if not faults:
            return
        if self._corrections == MAX_CORRECTIONS:
            raise OmpError(
                f"After {MAX_CORRECTIONS} corrections the answer still does not fit the schema: {faults}."
            )
        self._corrections += 1
        told = (
            f"That answer does not fit the schema: {faults}. Give the whole corrected JSON, and nothing else."
        )
        view = View(f"Asking for a correction: {one_line(faults, 160)}", style="line")
        self.host.inbox.push(note("output-schema", told, view), Timing.FOLLOW_UP)

    def _faults(self, answer: str) -> list[str]:
        try:
            value = json_in(answer)
        except OmpError as error:
            return [str(error)]
        try:
            errors = islice(self._validator.iter_errors(value), SHOWN_FAULTS)
            return [f"at {error.json_path}, {one_line(error.message, 300)}" for error in errors]
        except Unresolvable as error:
            raise OmpError(
                f"The output schema refers to `{error.ref}`, which is not in it. Put that in `$defs`."
            ) from None
        except RecursionError:
            raise OmpError("The output schema refers to itself without end.") from None
