"""What each dialect costs to decode and encode, and what TLS and a hosted provider add to a run."""

import time

from omp.llm.dialects import new_dialect
from omp.llm.messages import Text, ToolResult, UserMessage
from omp.llm.request import Request
from tests.bench._timing import children_cpu, timed
from tests.support import wire
from tests.support.codec import decode, model_of
from tests.support.scripted_model import say
from tests.support.servers import tls_model, write_providers
from tests.support.wire import ANTHROPIC, APIS, CHAT, Turn

RUNS = 3
CHUNK_BYTES = 16 << 10


def fastest(actions, clock=time.process_time, runs=RUNS):
    """The best milliseconds of each action. They take turns, so that noise hits all alike."""
    best = dict.fromkeys(actions, float("inf"))
    for _ in range(runs):
        for label, action in actions.items():
            best[label] = min(best[label], timed(action, clock))
    return best


def decoding(api, deltas):
    body = wire.stream(api, Turn(deltas))
    chunks = [body[start : start + CHUNK_BYTES] for start in range(0, len(body), CHUNK_BYTES)]
    return lambda: decode(api, *chunks)


def next_request(api, size):
    """Add one round to a long session, and encode the request for it."""
    model, messages = model_of(api), [UserMessage((Text("Go."),))]
    reply = decode(api, wire.stream(api, Turn(["Reading."], [("a", "read", {"path": "a.py"})])))
    dialect, one_round = new_dialect(model), [reply, ToolResult("a", "read", (Text("x = 1\n" * 80),), False)]
    messages += one_round * (size // 2)

    def encode():
        messages.extend(one_round)
        dialect.encode(Request(model, "", messages), None)

    return encode


def runs(user):
    authority = user.root / "ca.pem"
    with tls_model(authority) as secure:
        write_providers(
            user,
            plain={"baseUrl": user.model.url, "models": ["m"]},
            secure={"baseUrl": secure.url, "models": ["m"]},
            anthropic={"baseUrl": secure.url, "apiKey": "key"},
        )
        hello = wire.reply(ANTHROPIC, "Hi.")
        secure.respond = lambda request: hello if request.path.endswith("messages") else say("Hi.")

        def run(selector):
            return lambda: user.chat(flags=["-m", selector], env={"SSL_CERT_FILE": str(authority)})

        kinds = {"plain HTTP": "plain/m", "TLS": "secure/m", "hosted model, TLS": "anthropic"}
        return fastest({f"one-shot, {kind}, CPU ms": run(name) for kind, name in kinds.items()}, children_cpu)


def measure(user, scale):
    count, size = 20_000 * scale, 2000 * scale
    deltas = fastest({f"{count:,} deltas, {api}, ms": decoding(api, ["word "] * count) for api in APIS})
    events = {f"one event of {mb} MB, ms": decoding(CHAT, ["x" * (mb << 20)]) for mb in (1, 10, 40)}
    requests = {f"next request after {size:,} messages, {api}, ms": next_request(api, size) for api in APIS}
    first = {f"first request with {size:,} messages, ms": lambda: next_request(CHAT, size)()}
    return {
        **deltas,
        "slowest dialect against fastest, ratio": max(deltas.values()) / min(deltas.values()),
        **fastest(events, runs=3),
        **fastest(first | requests),
        **runs(user),
    }
