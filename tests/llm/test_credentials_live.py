"""oh-my-pi's real broker and client, and moto's check of a signature.

oh-my-pi calls home when it starts, so each trial runs in a network namespace that has only loopback:
a test runs this module there, with the trial's name.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from platformdirs import user_cache_path

from tests.llm.test_broker import KEYS, Served, keys_used
from tests.support.npm import npm_programs
from tests.support.scripted_model import MODEL, ScriptedModel, say
from tests.support.user import User, eventually
from tests.support.wire import failure

pytestmark = [pytest.mark.live, pytest.mark.timeout(600)]
PEER = ("bun", "@oh-my-pi/pi-coding-agent@18.2.3")
PORT = 8765
URL = f"http://127.0.0.1:{PORT}"


def isolated(trial, folder, programs):
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__, trial.__name__]
    subprocess.run([*command, folder.resolve(), programs], cwd=Path(__file__).parents[2], check=True)


def test_omp_uses_the_real_broker(tmp_path):
    isolated(against_their_broker, tmp_path, peer_programs())


def test_the_real_client_uses_omps_broker(tmp_path):
    isolated(against_their_client, tmp_path, peer_programs())


def test_moto_accepts_the_signature_and_no_other(tmp_path):
    folder = user_cache_path("omp-tests") / "moto"
    if not (folder / "moto").exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", folder, "moto", "flask", "flask-cors"],
            check=True,
        )
    isolated(against_moto, tmp_path, folder)


def peer_programs():
    return Path(npm_programs("oh-my-pi", PEER)("omp")[-1]).parent


def peer(home, programs, *arguments, **env):
    home.mkdir(exist_ok=True)
    env |= {"HOME": str(home), "PATH": f"{programs}:{os.environ['PATH']}"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([programs / "omp", *arguments], cwd=home, env=env, **pipes)


def is_listening():
    with suppress(OSError), socket.create_connection(("127.0.0.1", PORT)):
        return True


def against_their_broker(user, model, programs):
    home = user.root / "theirs"
    with peer(home, programs, "auth-broker", "serve", f"--bind=127.0.0.1:{PORT}") as broker:
        try:
            eventually(is_listening)
            token = (home / ".omp/auth-broker.token").read_text().strip()
            user.env |= {"OMP_AUTH_BROKER_URL": URL, "OMP_AUTH_BROKER_TOKEN": token}
            for key in KEYS:
                user.run("models", "login", "local", "--broker", stdin=key)
            user.chat(failure(429, "slow", {"Retry-After": "200"}), say("Hi."))
            throttled, free = keys_used(model)
            snapshot = httpx.get(
                f"{URL}/v1/snapshot", headers={"Authorization": f"Bearer {token}"}, trust_env=False
            ).json()
            blocked = [entry["credential"]["key"] for entry in snapshot["credentials"] if entry.get("blocks")]
            assert blocked == [throttled]
            assert "with 2 keys" in user.run("models", "broker", "status").stdout
        finally:
            broker.kill()
    (user.state / "credentials.json").unlink()
    assert user.chat(say("From the snapshot.")).stdout and keys_used(model) == [free]


def against_their_client(user, model, programs):
    broker = Served(user)
    for key in KEYS:
        broker.add(key)
    home = user.root / "theirs"
    local = {"baseUrl": model.url, "api": "openai-completions", "auth": "oauth", "models": [{"id": MODEL}]}
    user.write(home / ".omp/agent/models.yml", json.dumps({"providers": {"local": local}}))
    used_up = failure(
        429, "You exceeded your current quota.", {"Retry-After": "3600"}, code="insufficient_quota"
    )
    model.respond = lambda request: used_up if len(set(keys_used(model))) == 1 else say("Shared.")
    with peer(home, programs, "--model", f"local/{MODEL}", "-p", "Go.", **broker.env) as client:
        assert "Shared." in client.stdout.read()
    assert set(keys_used(model)) == set(KEYS)
    entries = broker.ask("GET", "snapshot").json()["credentials"]
    assert [entry["credential"]["key"] for entry in entries if entry["blocks"]] == keys_used(model)[:1]


def against_moto(user, model, folder):
    """moto has no stream to give, so its answer to a right signature is some error that is not a 403."""
    import botocore.session

    env = {"PYTHONPATH": str(folder), "HOME": str(user.home), "INITIAL_NO_AUTH_ACTION_COUNT": "3"}
    with subprocess.Popen([sys.executable, "-m", "moto.server", "-p", str(PORT)], env=env) as moto:
        try:
            eventually(is_listening)
            made_up = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up"}
            iam = botocore.session.Session().create_client("iam", "us-east-1", endpoint_url=URL, **made_up)
            policy = {
                "Version": "2012-10-17",
                "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
            }
            iam.create_user(UserName="robot")
            iam.put_user_policy(UserName="robot", PolicyName="all", PolicyDocument=json.dumps(policy))
            key = iam.create_access_key(UserName="robot")["AccessKey"]
            user.env |= {
                "ANTHROPIC_BEDROCK_BASE_URL": URL,
                "AWS_REGION": "us-east-1",
                "OMP_RETRY_MAX_RETRIES": "0",
            }
            user.env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": key["AccessKeyId"]}
            right, wrong = (
                user.run(
                    "chat", "-m", "bedrock", "-p", "Go.", env={"AWS_SECRET_ACCESS_KEY": secret}, code=1
                ).stderr
                for secret in (key["SecretAccessKey"], "another-secret")
            )
            assert "answered 403" in wrong and "answered 403" not in right, (right, wrong)
        finally:
            moto.kill()


def bring_loopback_up():
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


if __name__ == "__main__":
    bring_loopback_up()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with ScriptedModel() as server:
        person = User(Path(sys.argv[2]), server)
        try:
            globals()[sys.argv[1]](person, server, Path(sys.argv[3]))
        finally:
            person.leave()
