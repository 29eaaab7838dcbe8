import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base import secrets, secretvalues
from omp.base.paths import is_secret
from omp.base.secrets import MASK, mask
from tests.support.scripted_model import call, say

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIB" + "a1B" * 20 + "\n-----END CERTIFICATE-----\n"
KEY_LINE = "Zq9x" * 16
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n-----END PRIVATE KEY-----\n"


def bash(command):
    return call("bash", command=command)


def test_values_of_secret_files_are_masked_wherever_they_turn_up(user):
    files = {
        ".env-prod": "\ufeffexport DB_PASSWORD='correct horse'\r\nENV=production\r\nX=q8Zk31LmPw0a #\r\n",
        "deploy/secrets.ini": "[db]\nhost = db.internal\npassword = hunter22\n",
        "infra/terraform.tfstate": json.dumps(
            {"outputs": {"db": {"value": "tulip-garden", "sensitive": True}}}
        ),
        "conf/dev": "API_TOKEN=plain-linked-words\n",
        ".netrc": "machine a.example login me password letmein99\n",
        "tls/server.key": PRIVATE_KEY,
    }
    hidden = ["correct horse", "q8Zk31LmPw0a", "hunter22", "tulip-garden", "plain-linked-words", "letmein99"]
    hidden += [KEY_LINE, "correct%20horse"]
    for name, text in files.items():
        user.write(name, text)
    (user.project / ".env").symlink_to("conf/dev")
    user.write("build.log", "|".join([*hidden, "production", "db.internal"]))
    results = user.use_tools(bash("cat build.log"), call("read", path="conf/dev"), mode="write")
    assert results[0] == "|".join([MASK] * len(hidden) + ["production", "db.internal"])
    assert "may hold secrets" in results[1]


def test_a_secret_file_deep_in_a_large_project_or_made_by_the_command_counts(user):
    for number in range(60):
        user.write(f"a{number}/b/file", "")
    user.write("a59/b/.env", "TOKEN=deep-down-value\n")
    commands = ["cat a59/b/.env", "echo PASSWORD=$(echo fresh-one | rev) > .env; cat .env"]
    assert user.use_tools(*map(bash, commands)) == [f"TOKEN={MASK}", f"PASSWORD={MASK}"]


def test_history_and_remotes_show_no_password(user):
    user.write(".env", "PORT=3000\nPASSWORD=long-since-gone\n")
    user.git("add", ".env")
    user.git("commit", "-qm", "Add")
    user.git("rm", "-q", ".env")
    user.git("commit", "-qm", "Remove")
    user.git("remote", "add", "origin", "https://me:s3cr@t@git.example/app.git")
    assert user.use_tools(bash("git show HEAD~1:.env")) == [f"PORT=3000\nPASSWORD={MASK}"]
    log, remotes = user.use_tools(bash("git log -p"), bash("git remote -v"))
    assert f"-PORT=3000\n-PASSWORD={MASK}" in log and "long-since-gone" not in log
    assert f"https://me:{MASK}@git.example/app.git" in remotes


@pytest.mark.parametrize(
    "text",
    [
        "sk-1234-fix-the-login-page feature/sk-77-add-i18n-and-oauth2-support",
        "postgres://user:password@localhost/db redis://:${PASSWORD}@cache https://{user}:{token}@host",
        "ssh://git@example.com:22/a http://localhost:3000/@scope/name http://a:80?to=me@example.com",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    ("name", "content", "secret"),
    [
        *(
            (name, "A=1", True)
            for name in (".ENV", ".env_old", "prod.env.bak", "a.tfstate.backup", "id_rsa_work")
        ),
        *(
            (name, "TOKEN=a1b2c3d4e5", False)
            for name in (".env-example", "env.d.ts", "secrets.py", "id_rsa.pub")
        ),
        (".env~", "A=1", True),
        (".env.test", "NODE_ENV=test", False),
        (".env.test", "TOKEN=a1b2c3d4e5", True),
        ("secrets/db", "tulip-garden\n", True),
        ("db_password.txt", "tulip-garden\n", True),
        ("reset_password.txt", "Open this:\n\n{{ url_for('reset', token=token, _external=True) }}\n", False),
        ("reset_password.txt", "Dear {{ name }},\n\npassword: tulip-garden\n", True),
        (".docker/config.json", '{"auths": {"r": {"auth": "bWU6dHVsaXA="}}}', True),
        ("app/config.json", '{"auth": "bWU6dHVsaXA="}', False),
        ("token.json", '{"refresh_token": "1//tulip-garden"}', True),
        ("locales/de/secrets.json", '{"password": "Passwort eingeben"}', False),
        ("ca.pem", CERTIFICATE, False),
        ("both.pem", CERTIFICATE + PRIVATE_KEY, True),
        ("master.key", "0123abcd" * 4, True),
        (".npmrc", "save-exact=true\n//r.example/:_authToken=${NPM_TOKEN}\n", False),
        (".npmrc", "//r.example/:_authToken=a1b2c3d4e5\n", True),
        (".npmrc", "@me:registry=https://r.example/\n//r.example:8080/npm/:_password=abcdefghi\n", True),
        (".envrc", "use flake\nexport AWS_REGION=eu-west-1\n", False),
        ("prod.tfvars", 'region = "eu-west-1"\n', False),
        ("prod.tfvars", 'db_password = "tulip-garden"\n', True),
        ("k8s-secret.yaml", "kind: Secret\ndata:\n  password: dHVsaXA=\n", True),
        ("external-secret.yaml", "kind: ExternalSecret\nspec:\n  secretName: database\n", False),
    ],
)
def test_a_file_is_judged_by_name_and_content(tmp_path, name, content, secret):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    assert is_secret(tmp_path / name) is secret


@given(
    st.from_regex(r"[a-z][A-Za-z0-9!@^&+/_-]{8,30}7Q", fullmatch=True),
    st.sampled_from(
        ["API_KEY={}", 'export A_TOKEN="{}"', "db:\n  password: {} # x", '{{"a":{{"secret":"{}"}}}}']
    ),
)
def test_a_password_is_found_in_any_format(password, form):
    assert password in secretvalues.in_text(form.format(password))


def test_credentials_are_told_from_the_ordinary_values_beside_them():
    hidden = {"DBPASS": "tuliptulip", "LICENCE": "ABCD-1234-EFGH", "SEED": "Xk2!pq_Z", "A_KEY": "p#ss w0rd"}
    shown = {"MODEL": "some-model-20250101", "MAX_TOKENS": "10000000", "COOKIE_DOMAIN": "example.com"}
    shown |= {"TOKEN_URL": "https://a.example/token", "PASSWORD": "postgres", "PUBLIC_KEY": "a1b2c3d4e5f6"}
    shown |= {"CACHE_KEY": "user_profile", "DB_NAME": "myapp_dev", "DB_PASSWORD": "myapp_dev"}
    text = "".join(f"{name}={value}\n" for name, value in (hidden | shown).items())
    assert secretvalues.in_text(text, ".env") == set(hidden.values())
    assert secretvalues.in_text("api_keys:\n  - first-key\n  - 'other-key'\n") == {"first-key", "other-key"}


def test_a_password_of_words_is_not_masked_within_a_longer_word():
    secrets.register_found(["myapp_dev"])
    assert mask("myapp_dev myapp_development") == f"{MASK} myapp_development"


def test_gits_settings_show_no_token():
    listing = "http.extraheader=AUTHORIZATION: basic {0}\ngithub.token={0}\n"
    assert mask(listing.format("eC1hY2Nlc3M6dHVsaXA=")) == listing.format(MASK)


def test_thousands_of_values_are_all_masked():
    values = [f"value-{number}x{number}-end" for number in range(3000)]
    secrets.register_found(values)
    assert mask(" ".join(values)) == " ".join([MASK] * len(values))


def test_no_command_puts_the_mask_into_a_file(user):
    original = "token: ghp_" + "a1" * 18 + "\n" + "filler\n" * 9000
    settings = user.write("settings.yml", original)
    calls = [
        bash(f"cat > settings.yml <<'EOF'\ntoken: {MASK}\nEOF"),
        bash(r"sed -i 's/^token.*/token: \[masked-secret\]/' settings.yml"),
        bash(f"grep -cF '{MASK}' settings.yml"),
    ]
    results = user.use_tools(*calls)
    assert [result.startswith("Not run") for result in results] == [True, True, False]
    user.use_tools(bash("cat settings.yml"))
    copy = bash(f"cp {next(user.state.rglob('output-*.log'))} settings.yml")
    user.chat(copy, say("Done."), flags=["-c", "--approval-mode", "yolo"])
    assert settings.read_text() == original


def test_no_usual_place_of_a_credential_reaches_the_model(user):
    files = {
        ".env~": "TOKEN={}",
        ".flaskenv": "SECRET_KEY={}",
        "secrets/db": "{}",
        ".docker/config.json": '{{"auths": {{"r": {{"auth": "{}"}}}}}}',
        "token.json": '{{"refresh_token": "{}"}}',
        "config/database.yml": "production:\n  password: {}",
    }
    for number, (name, form) in enumerate(files.items()):
        user.write(name, form.format(f"tulip-garden-{number}") + "\n")
    [found] = user.use_tools(bash("grep -r --exclude-dir=.git '' ."))
    assert found.count(MASK) == len(files) and "tulip" not in found


def test_a_variable_is_masked_by_the_usual_names_but_a_path_is_not(user):
    names = ("SECRET_KEY", "PGPASSWORD", "db_pass", "STRIPE_KEY")
    user.env |= {name: f"q7Zx{number}K2mVb9Lp4RtYw8" for number, name in enumerate(names)}
    plain = {"SSH_KEY": str(user.project), "SORT_KEY": "created-at-2", "CACHE_KEY": "9f8e7d6c5b4a39281706"}
    user.env |= plain
    [shown] = user.use_tools(call("bash", command=f"printenv {' '.join([*names, *plain])}"))
    assert shown.split() == ["[masked-secret]"] * len(names) + list(plain.values())


def test_a_placeholder_in_a_url_stays_and_a_short_password_does_not(user):
    user.write("a.py", "ftp://foo:bar@ftp.example.org/ ftp://foo:x9Q@ftp.example.org/")
    [shown] = user.use_tools(call("read", path="a.py"))
    assert "foo:bar@" in shown and "x9Q" not in shown


def test_a_key_that_a_colour_splits_is_masked_in_saved_output_too(user):
    user.env["API_TOKEN"] = "tulip-garden-9f8e7d"
    [shown] = user.use_tools(bash("seq 30000; printenv API_TOKEN | grep --color=always garden"))
    [saved] = user.state.rglob("output-*.log")
    assert shown.endswith(MASK) and saved.read_text().endswith(MASK)
