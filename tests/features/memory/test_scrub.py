import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base.secrets import MASK
from omp.features.memory.scrub import scrub


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("PASSWORD={}", "swordfish"),
        ("export DB_PASS={} && make", "swordfish"),
        ("password: {}", "swordfish"),
        ('"apiKey": {},', '"abcdefghij"'),
        ("client_secret = {}", "'two words 1'"),
        ("AWS_SECRET_ACCESS_KEY={}", "wJalr/K7MDENG+bPxRfi"),
        ("STRIPE_KEY={}", "abcdef"),
        ("The password is {}.", "hunter2"),
        ("the password for the staging db is {}", "Tr0ub4dor&3"),
        ("I changed the password to {}", "hunter2"),
        ("my password is {}, sadly", "swordfish"),
        ("Password={};", "Abc(123)xyz"),
        ("secret: {}\nport: 80", "correcthorse"),
        ("token_{}", "9f8e7d6c5b4a39281706abcdef12"),
        ("my token is {}", "a1b2c3d4e5f6a7b8"),
        ("use the api key {} here", "a1b2c3d4e5f6a7b8"),
        ("postgres://bob:{}@db:5432/app", "p@ss:word"),
        ("redis://:{}@cache", "swordfish"),
        ("https://example.com/a?token={}", "abcdef"),
        ("Authorization: Basic {}", "Ym9iOnB3"),
        ("send Bearer {}", "abc123def456ghi"),
        ("curl -s -u bob:{} example.com", "swordfish"),
        ("mysql -u root -p{} app", "swordfish"),
        ("login --password {}", "swordfish"),
        ("key {}", "ghp_" + "a1" * 18),
    ],
)
def test_secrets_are_masked(template, secret):
    assert scrub(template.format(secret)) == template.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "Set max_tokens=4096 and token: 15",
        "def login(password: str, token: str | None)",
        'password = os.environ["DB_PASSWORD"]',
        "The password is required. Call token = get_token() with ${API_TOKEN}",
        "API_KEY=$OPENAI_API_KEY",
        "The password is stored in the vault, and the token is refreshed hourly.",
        "The secret is in config/secrets2.yml",
        "See http://localhost:8080/users/@me and git@example.com:team/app.git",
        "Tests pass: 14 of them. The primary key: id",
        "Use bearer authentication and mkdir -p build",
        "Password hashing uses argon2id",
    ],
)
def test_ordinary_text_stays(text):
    assert scrub(text) == text


@given(
    st.lists(st.sampled_from([*"=: \n\"'@/", "password", "token", "a1", "://", " is ", "\ud83d"])).map(
        "".join
    )
)
def test_a_secret_is_masked_whatever_precedes_it(text):
    assert "hunter2" not in scrub(f"{text}\nPASSWORD=hunter2")
