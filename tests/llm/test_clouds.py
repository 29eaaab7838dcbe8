"""Bedrock and Vertex AI, with the real libraries and every address on loopback."""

import hmac
import json
import re
import struct
from base64 import b64encode
from hashlib import sha256
from urllib.parse import quote
from zlib import crc32

import pytest

from omp.llm.auth.aws import Aws
from omp.llm.auth.google import Google
from tests.support import wire
from tests.support.scripted_model import Reply
from tests.support.sdk_types import check_request
from tests.support.servers import write_providers
from tests.support.wire import ANTHROPIC, GEMINI, Turn, failure

SECRET = "made/up+secret0123456789"
GLOB = {"calls": [("call_1", "glob", {"pattern": "*"})]}


def binary_frame(payload, **headers):
    """Amazon's event stream: lengths, a checksum, typed headers, the payload and another checksum."""
    named = {f":{name.replace('_', '-')}".encode(): value.encode() for name, value in headers.items()}
    head = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in named.items()
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", len(head) + len(body) + 16, len(head))
    frame += struct.pack(">I", crc32(frame)) + head + body
    return frame + struct.pack(">I", crc32(frame))


def bedrock_reply(turn):
    payloads = (
        {"bytes": b64encode(json.dumps(event).encode()).decode()} for event in wire.events(ANTHROPIC, turn)
    )
    body = b"".join(binary_frame(payload, message_type="event", event_type="chunk") for payload in payloads)
    return Reply(body=body, headers={"Content-Type": "application/vnd.amazon.eventstream"})


def signed_scope(request):
    """Check a SigV4 signature without botocore, and return its date, region and service."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    form = r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(form, headers["authorization"]).groups()
    lines = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", quote(request.path), "", lines, names, sha256(request.body).hexdigest()])
    text = "\n".join(
        ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha256(canonical.encode()).hexdigest()]
    )
    key = f"AWS4{SECRET}".encode()
    for step in (*scope.split("/"), text):
        key = hmac.digest(key, step.encode(), "sha256")
    assert key.hex() == signature
    return scope


@pytest.fixture
def aws_user(user, model):
    write_providers(user)
    user.env |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "ANTHROPIC_BEDROCK_BASE_URL": model.url.removesuffix("/v1"),
    }
    user.write(user.home / ".aws/config", "[default]\nregion = eu-west-1\n")
    return user


def test_bedrock_signs_with_the_profile_and_reads_the_binary_stream(aws_user, model):
    aws_user.write(
        aws_user.home / ".aws/credentials",
        f"[default]\naws_access_key_id=ID\naws_secret_access_key={SECRET}\naws_session_token=brief-token\n",
    )
    busy = binary_frame(
        {"message": "Too many tokens."}, message_type="exception", exception_type="throttlingException"
    )
    requests = wire.play(model, Reply(body=busy), bedrock_reply(Turn(**GLOB)), bedrock_reply(Turn(["Done."])))
    done = aws_user.run("chat", "-m", "bedrock/us.anthropic.claude-opus-4-6-v1:0", "-p", "Go.")
    assert done.stdout == "Done.\n" and "Too many tokens. Retry 1" in done.stderr
    last = requests[-1]
    assert last.path == "/model/us.anthropic.claude-opus-4-6-v1:0/invoke-with-response-stream"
    assert signed_scope(last).endswith("/eu-west-1/bedrock/aws4_request")
    body = last.json
    assert body.pop("anthropic_version") == "bedrock-2023-05-31" and not {
        "model",
        "stream",
        "cache_control",
    } & set(body)
    assert "cache_control" in body["messages"][-1]["content"][-1]
    check_request(ANTHROPIC, body | {"model": "m", "stream": True})
    assert aws_user.entries()[-1]["message"]["usage"]["cost"]["total"] > 0


def test_bedrock_takes_an_api_key_and_names_what_is_missing(aws_user, model):
    requests = wire.play(model, bedrock_reply(Turn(["Done."])))
    assert "No model is set up" in aws_user.run("chat", "-p", "Go.", code=1).stderr
    assert "no AWS credentials" in aws_user.run("chat", "-m", "bedrock", "-p", "Go.", code=1).stderr
    aws_user.run("chat", "-p", "Go.", env={"AWS_BEARER_TOKEN_BEDROCK": "bedrock-key"})
    assert [request.headers["Authorization"] for request in requests] == ["Bearer bedrock-key"]


@pytest.fixture
def google_user(user, model):
    """Has a service account, whose tokens come from the scripted model's server."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "own-project", "private_key": key.decode()}
    account |= {"client_email": "robot@example.com", "token_uri": f"{model.url}/token"}
    nowhere = f"127.0.0.1:{model.server_port}"
    user.env |= {
        "GOOGLE_APPLICATION_CREDENTIALS": str(user.write(user.root / "account.json", json.dumps(account)))
    }
    user.env |= {"GCE_METADATA_HOST": nowhere, "GCE_METADATA_IP": nowhere, "NO_GCE_CHECK": "true"}
    user.env["HTTPS_PROXY"] = f"http://{nowhere}"  # for any other look-up that the library may make
    write_providers(user, vertex={"baseUrl": model.url})
    return user


def token(name):
    return Reply(body=json.dumps({"access_token": name, "expires_in": 3600}).encode())


@pytest.mark.parametrize(
    ("id", "api", "ending"),
    [
        ("claude-sonnet-5-6", ANTHROPIC, "anthropic/models/claude-sonnet-5-6:streamRawPredict"),
        ("gemini-3.8-flash", GEMINI, "google/models/gemini-3.8-flash:streamGenerateContent?alt=sse"),
    ],
)
def test_vertex_gets_a_token_and_another_when_that_is_rejected(google_user, model, id, api, ending):
    replies = (
        token("token-one"),
        wire.reply(api, **GLOB),
        failure(401),
        token("token-two"),
        wire.reply(api, "Done."),
    )
    requests = wire.play(model, *replies)
    assert google_user.run("chat", "-m", f"vertex/{id}", "-p", "Go.").stdout == "Done.\n"
    asked = [request for request in requests if request.path != "/v1/token"]
    assert [request.headers["authorization"][-3:] for request in asked] == ["one", "one", "two"]
    assert asked[-1].path == f"/v1/projects/own-project/locations/global/publishers/{ending}"
    assert ("vertex-2023-10-16" in asked[-1].text) == ("call_1" in asked[-1].text) == (api == ANTHROPIC)


def test_vertex_says_how_to_log_in(google_user):
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(google_user.root / "none.json")}
    assert "gcloud auth" in google_user.run("chat", "-p", "Go.", env=env, code=1).stderr


def test_the_region_chooses_the_host(monkeypatch):
    monkeypatch.setattr(
        "os.environ", {"AWS_REGION": "us-east-2", "GOOGLE_CLOUD_PROJECT": "p", "CLOUD_ML_REGION": "us-east5"}
    )
    assert (
        Aws().address("https://bedrock-runtime.{region}.amazonaws.com")
        == "https://bedrock-runtime.us-east-2.amazonaws.com"
    )
    assert (
        Google().address("https://{host}/v1")
        == "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"
    )
