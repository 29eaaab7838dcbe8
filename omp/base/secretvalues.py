"""Telling the credentials in a secret file from the ordinary values beside them.

`NODE_ENV=production` stands next to the keys, and masking that word would garble the project's code.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

SHORTEST_PASSWORD = 6
LONGEST_VALUE = 4096
URL_LOGIN = r"(?<=[A-Za-z0-9]://)([^\s/:@'\"<>`]{0,256}+)(?::(?!\d+[?#,])([^\s/'\"<>`]{1,512}))?@(?=[\w\[])"

_SECRET_NAME = (
    r"(?i)secret|token|passw|passphrase|credential|private|salt|pepper|cookie|signing|authorization|"
    r"(key|auth|pwd)s?(_base|_?b(ase)?64|-data)?$|(?<!by)(?<!com)pass$|(?<![a-z])(pat|pw)$"
)
_PUBLIC_NAME = r"(?i)public|publishable|(?<![a-z])(uses|image|version|commit|sha|digest|checksum)$"
_ORDINARY_NAME = (
    r"(?i)(?<![a-z])(name|user(name)?|file|path|dir|ur[il]|host|type|method|mode|header|alg(orithm)?|prefix|"
    r"region|ip|dns|arn|provider|backend|enabled|id|domain|issuer|audience|scopes?|endpoint|location|bucket|"
    r"ttl|expir\w+|timeout|lifetime|age|length|limit|ms|seconds|max_\w+|"
    r"model|target|env|locale|tz|timezone|db|database|project|queue|topic|table|index|branch|tag|date)$"
)
_STAND_IN = (
    r"(?i)\$\{.*|\$\(.*|(?-i:\$[A-Z_][A-Z_\d]*|\$[a-z_]+)|#?\{.*\}|<.*>|\[.*\]|%\(?\w*\)?[sv%]|[x*.…_-]+|"
    r"pass|pwd|passw(or)?d|(my|your)[_-]?(pass(word)?|token|secret|(api[_-]?)?key)([_-]?here)?|secret|token|"
    r"change[_-]?(me|it)|postgres(ql)?|mysql|redis|root|admin|guest|example|default|test(ing)?|dev(elopment)?|"
    r"production|local(host)?|(dis|en)abled|required|undefined|placeholder|foobar|x-oauth-basic|123456(78)?"
)
_ASSIGNMENT = (
    r"""(?<![\w.-])([\w.-]{1,80}+)["']?[ \t]*+(?:=>?|:(?!//))[ \t]*+"""
    r"""(?:"((?:[^"\\]|\\.){0,4096}+)"|'([^']{0,4096}+)'|(?![{\[])([^\r\n]*+))"""
)
_TEMPLATE_CODE = r"\{\{ [^{}\n]{1,300} \}\}|\{% [^{}\n]{1,300} %\}|<%= [^<>\n]{1,300} %>"
_NAMES_A_THING = r"(?i)(name|user|db|database|host|project)$"
_CODE_KEY = r"(?i)(cache|sort|partition|primary|foreign|hash|range|storage|routing|lock|queue)_?key$"
_FILE_FOR_SECRETS = r"(^|/)(\.env(?!rc)|\.?secrets(\.\w+)?$)|\.env$"
_GENERATED = r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])(?=.*[!#%&?^])[^\s/]{8,64}"
_OPAQUE = r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{12,}|[\w+=-]{24,}"
_KEY_BLOCK = r"PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----))*+)"


def in_text(text: str, file_name: str = "") -> set[str]:
    """The credentials among the settings of a file, whatever its format."""
    found = {password for login in re.finditer(URL_LOGIN, text) if (password := password_of(login))}
    found.update(list(map(unquote, found)))
    for block in re.findall(_KEY_BLOCK, text):
        found.update(re.findall(r"[A-Za-z0-9+/=]{40,}", block.replace("\\n", "\n")))
    is_for_secrets = re.search(_FILE_FOR_SECRETS, file_name.lower()) is not None
    names_of_things = set()
    for name, value in _settings(text, file_name):
        found.update(_credentials(name, value.strip(), is_for_secrets))
        if re.search(_NAMES_A_THING, name) and not re.search(_SECRET_NAME, name) and not looks_random(value):
            names_of_things.add(value.strip())
    found -= names_of_things  # a password that is also the database's name is all over the code
    return {value for value in found if SHORTEST_PASSWORD <= len(value) <= LONGEST_VALUE}


def password_of(login: re.Match[str]) -> str:
    """The secret part of a match of `URL_LOGIN`. A token may stand in the user's place."""
    user, password = login.groups("")
    is_example = len(password) < SHORTEST_PASSWORD and password.isalpha() and password.islower()  # foo:bar
    if password and password != user and not is_example and not is_stand_in(password):
        return password
    return user if looks_random(user, 16) else ""


def is_stand_in(value: str) -> bool:
    """A variable, a blank to fill in, or a default that everybody knows."""
    return re.fullmatch(_STAND_IN, value) is not None


def looks_random(value: str, length: int = 8) -> bool:
    """Whether it has a stretch of letters and digits, this long or longer, that is no word or number."""
    wordlike = r"([a-z]{1,22}|[A-Z]{1,22}|[a-z]{0,15}([A-Z][a-z]{2,15}){1,6})\d{0,4}|\d{1,14}[a-z]{0,6}"
    return not all(re.fullmatch(wordlike, run) for run in re.findall(rf"[A-Za-z0-9]{{{length},}}", value))


def _credentials(name: str, value: str, is_for_secrets: bool) -> list[str]:
    value = re.sub(r"^(Bearer|Basic|token) +", "", value)
    if len(value) < SHORTEST_PASSWORD or is_stand_in(value) or "-----BEGIN" in value:
        return []
    if re.match(r"[\w+:-]+://|\.{0,2}/[\w.-]+/|\./|~/", value) and not re.fullmatch(r"[\w+/]{32,}=*", value):
        # A web hook's address ends in its key, and a database's may have it as a parameter.
        parts = [part for part in re.findall(r"[\w-]{20,}", value) if looks_random(part, 16)]
        return parts + _inner_passwords(value)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    is_sentence = re.fullmatch(r"[A-Z][a-z]+( [^\W\d]+){2,}\W?", value)
    if is_sentence or re.search(_PUBLIC_NAME, name):
        return []
    named_secret = re.search(_SECRET_NAME, name) and name != "key"  # that one mostly names an entry
    if re.search(_ORDINARY_NAME, name) or re.search(_CODE_KEY, name):
        return [value] if named_secret and looks_random(value) else _inner_passwords(value)
    if named_secret:
        too_common = len(value) < 8 and (value.isalpha() or value.isdigit())
        return [] if too_common else [value]
    if inner := _inner_passwords(value):
        return inner
    if re.fullmatch(_GENERATED, value) or (is_for_secrets and re.fullmatch(_OPAQUE, value)):
        return [value]
    return [word for word in value.split() if looks_random(word)]


def _inner_passwords(value: str) -> list[str]:
    """Those of a connection string."""
    found = re.findall(r"(?i)(?:password|pwd|secret|token|key)=([^;&\s]+)", value)
    return [password for password in found if not is_stand_in(password)]


def _settings(text: str, file_name: str) -> Iterator[tuple[str, str]]:
    if text.lstrip().startswith("{"):
        import json

        with suppress(ValueError, RecursionError):
            yield from _json_settings("", json.loads(text))
            return
    lines = text.strip().splitlines()
    if file_name.endswith("netrc"):
        yield from re.findall(r'(password)\s+"?([^\s"]+)', text)
    elif file_name.endswith(("pgpass", "htpasswd")):
        yield from (("password", line.rpartition(":")[2]) for line in lines)
    elif len(lines) == 1 and re.fullmatch(r"[^\s=:#]+=*", lines[0]):
        yield "secret", lines[0]
    else:
        yield from _assignments(text)


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    text = re.sub(r"(?m)^//\S*:(?=\w+ *=)", "", text)  # the registry before a setting of npm
    text = re.sub(_TEMPLATE_CODE, "{}", text)
    for name, double, single, bare in re.findall(_ASSIGNMENT, text):
        yield name, double or single or re.split(r"\s[#;]", bare)[0].strip().strip("`")
        if "\\" in double:
            yield name, re.sub(r"\\(.)", r"\1", double)
    yield from re.findall(r"<([\w.-]+)>([^<\n]+)</", text)
    # YAML may put values on the lines below its name.
    below = r"(?m)^[ \t]*([\w.-]+):[ \t]*(?:[|>][+-]?)?\r?((?:\n(?:[ \t]*- +|[ \t]+)\S*[^\s:]\r?$)+)"
    for name, lines in re.findall(below, text):
        yield from ((name, value.strip("\"'")) for value in lines.split())


def _json_settings(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _json_settings(name, item)
    elif isinstance(value, dict):
        if value.get("sensitive") is True:  # an output of Terraform
            name = "secret"
        for key, item in value.items():
            yield from _json_settings(name if key == "value" else key, item)
