from tests.support.scripted_model import call, say


def system_prompt(user, **options):
    user.last = user.chat(say("Hi."), **options)
    return user.model.requests[0].json["messages"][0]["content"]


def test_instructions_load_from_the_user_then_the_root_down(user):
    user.write(user.state / "AGENTS.md", "RULE-USER")
    user.write(user.root / "AGENTS.md", "RULE-ABOVE")
    user.write("AGENTS.md", "\ufeffRULE-ROOT\r\n")
    (user.project / "CLAUDE.md").symlink_to("AGENTS.md")
    user.write("src/claude.md", "RULE-SRC")
    user.write("other/AGENTS.md", "RULE-OTHER")
    rules = [line for line in system_prompt(user, cwd=user.project / "src").split("\n") if "RULE-" in line]
    assert rules == ["RULE-USER", "RULE-ROOT", "RULE-SRC"]


def test_instructions_cannot_pull_in_a_file_from_outside(user):
    (user.project / "AGENTS.md").symlink_to(user.write(user.home / "diary", "PRIVATE"))
    user.write("CLAUDE.md", "See @docs/style.md, @~/diary, @../home/diary and @.env.")
    user.write("docs/style.md", "IMPORTED, with a cycle: @../CLAUDE.md")
    user.write(".env", "PRIVATE")
    prompt = system_prompt(user)
    assert "PRIVATE" not in prompt and prompt.count("IMPORTED") == 1
    assert "may not pull in" in user.last.stderr


def test_each_request_extends_the_bytes_of_the_one_before(user, model):
    user.chat(call("bash", command="ls"), say("One."), env={"TZ": "Etc/GMT+12"})
    requests = model.requests
    user.git("checkout", "-q", "-b", "topic")
    user.chat(say("Two."), flags=["-c"], env={"TZ": "Etc/GMT-14"})  # always another date
    first, second, third = (request.body for request in requests + model.requests)
    assert second.startswith(first[:-2]) and third.startswith(second[:-2])
    assert third.count(b"<environment>") == 2 and b"topic" in third[len(second) :]
    assert len(first) <= 8000


def test_the_first_message_has_a_short_status_and_the_last_commits(user):
    user.git("commit", "-q", "--allow-empty", "-m", "Begin the parser")
    for number in range(30):
        user.write(f"new{number:02}.py", "")
    user.chat(say("Hi."))
    first = user.model.requests[0].text
    assert "?? new00.py" in first and "and 18 more" in first and "Begin the parser" in first
    user.chat(say("Hi."), flags=["-c"])
    assert user.model.requests[0].text.count("Git status") == 1


def test_a_folders_instructions_arrive_once_with_its_first_file(user):
    user.write("AGENTS.md", "At the top.")
    user.write("web/AGENTS.md", "Use tabs here.")
    for name in ("a.py", "web/src/b.js", "web/c.js"):
        user.write(name, "x")
    user.use_tools(*(call("read", path=name) for name in ("a.py", "web/src/b.js", "web/c.js")))
    assert [request.text.count("Use tabs here.") for request in user.model.requests] == [0, 0, 1, 1]
    user.chat(call("read", path="web/c.js"), say("Hi."), flags=["-c"])
    last = user.model.requests[-1].text
    assert last.count("Use tabs here.") == last.count("At the top.") == 1


def test_the_model_is_told_that_there_is_an_env_file(user, model):
    user.chat(say("Hi."))
    assert "There is a .env" not in model.requests[0].text
    user.write(".env", "A=b\n")
    user.chat(say("Hi."))
    assert "There is a .env" in model.requests[0].text


def test_the_model_is_told_of_a_virtual_environment_that_is_not_on_the_path(user, model):
    user.write(".venv/pyvenv.cfg", "home = /usr/bin\n")
    user.chat(say("Hi."))
    assert "Python environment: .venv (not activated)" in model.requests[0].text
    user.chat(say("Hi."), env={"PATH": f"{user.project}/.venv/bin:/usr/bin:/bin"})
    assert "Python environment" not in model.requests[0].text
