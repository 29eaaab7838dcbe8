"""The dialects without a network: bytes in, a message out, and the other way."""

import asyncio
import json

from omp.llm.dialects import new_dialect
from omp.llm.reply import Reply
from omp.llm.request import Model, Request
from omp.llm.sse import Wiretap
from omp.llm.transport import Reader


def model_of(api, **fields):
    return Model(**{"provider": api, "id": "m", "api": api, "base_url": "http://unused.invalid", **fields})


def decode(model, *chunks, on_delta=lambda delta: None, tap=None):
    model = model_of(model) if isinstance(model, str) else model
    reply = Reply(model)
    reader = Reader(
        new_dialect(model).decoder(reply, Request(model, "", [])), reply, on_delta, tap or Wiretap()
    )
    for chunk in chunks:
        reader.feed(chunk)
    reader.finish()
    return reply.message()


def encode(model, messages, tools=()):
    return json.loads(body_of(new_dialect(model).encode(Request(model, "Be brief.", messages, tools, "s"))))


def body_of(wire):
    async def read():
        return b"".join([part async for part in wire.body])

    body = asyncio.run(read())
    assert len(body) == wire.body.size
    return body
