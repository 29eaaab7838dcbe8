"""The command classifier, with bash itself as the judge of what a line does."""

import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from omp.workspace.running.shell.effects import is_read_only
from omp.workspace.running.shell.parse import parse
from omp.workspace.running.shell.patterns import names

READ_ONLY = """
ls -la
cat a.txt | head -n 5
git status && git diff --stat HEAD~1
grep -rn 'a b' . 2>/dev/null
cd src; wc -l *.py
find . -name '*.py' -type f
sed -n 1,20p a.txt
LC_ALL=C sort -u a.txt 2>&1
rg -n "foo$" -g "*.py"
git log --oneline -5 # recent
timeout 5 tail -20 a.txt
printf '%s\\n' 日本語
""".strip().split("\n")
NOT_READ_ONLY = """
# nothing
ls; rm a
ls $(rm a)
ls `rm a`
cat <(rm a)
ls > out
ls >&out
ls &> out
sort -o out a
sort --output=out a
uniq a b
find . -delete
find . -exec rm {} +
tree -o out
sed -i s/a/b/ a
sed -n 1p -i a
sed -n 'w out' a
rg --pre ./x a
git diff --output=out
git branch new
git branch -D old
git -c core.pager=x log
git log --ext-diff
git tag v1
PATH=. ls
env LD_PRELOAD=x ls
./ls
sudo ls
xargs cat
ls 'unclosed
echo $HOME
date 0101
printf -v PATH x
printf %n PATH; ls
command . type
nice 5 ls
ls() { rm a; }; ls
sort 2>/dev/null -o out
sort {-o,out}
env -S 'rm a' ls
x=1
(( a[$(rm a)] ))
file -C
tail -f a
uniq a -12>&1
""".strip().split("\n")
NOT_READ_ONLY += ["", "cat <<E\n$(rm a)\nE", "ls\r#; rm a"]


def test_what_only_reads(tmp_path):
    assert [command for command in READ_ONLY + NOT_READ_ONLY if is_read_only(command, tmp_path)] == READ_ONLY


def test_rare_characters_neither_crash_the_grammar_nor_change_a_word():
    assert not parse("echo {\U0010fffd").understood
    assert parse("cat é\U0010fffd 'ü b'").parts[0].line == "cat é\U0010fffd ü b"


def test_a_file_named_like_an_option_counts_as_one(tmp_path):
    (tmp_path / "-oout").touch()
    assert not is_read_only("sort *", tmp_path)


def test_git_is_not_harmless_in_a_bare_repository_that_came_with_a_clone(tmp_path):
    (tmp_path / "HEAD").touch()
    assert not is_read_only("git status", tmp_path)


PIECES = [*"  a;|&\n'\"\\#$`()<{},=!\t-é[]*", "echo ", "touch m", "&&", ">m", "2>&1", "$(", "''", " \\\n-"]
lines = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "echo " + "".join(pieces))


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(lines)
def test_what_passes_as_read_only_runs_nothing_else(tmp_path, command):
    assume(is_read_only(command, tmp_path))
    # With an empty PATH, anything but the built-in echo is reported as missing.
    ran = subprocess.run(
        [shutil.which("bash"), "-c", command], cwd=tmp_path, env={"PATH": ""}, capture_output=True
    )
    assert b"No such file" not in ran.stderr or parse(command).reads
    assert not (tmp_path / "m").exists()


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_an_understood_script_always_has_a_command(command):
    script = parse(command)
    assert script.parts or not script.understood


@pytest.mark.parametrize(
    ("pattern", "named", "others"),
    [
        (
            "git push *",
            "git -C ../x push; git -c a=b --no-pager push origin; sudo -u me /usr/bin/git -C x push; "
            "flock f git push; bash -c 'git -C . push'; xargs -n 1 git -C x push; echo $(git -C x push)",
            "git log --grep push; git commit -m 'git push'; echo git push; git stash push",
        ),
        ("sudo *", "true && sudo cat a; env sudo ls", "echo sudo a"),
        ("rm *", "find . -exec rm {} +; git submodule foreach rm a", "docker rm a; git rm a"),
        ("git push --force *", "git push origin main --force", "git push origin main"),
        ("rm -rf *", "rm -fr a; rm -r -f a; rm a -rfv", "rm -r a; rm a"),
        ("npm publish", "npm --prefix x publish; npm publish --tag next", "npm run publish"),
    ],
)
def test_a_restricting_rule_sees_through_options_and_wrappers(pattern, named, others):
    commands = f"{named}; {others}".split("; ")
    assert [command for command in commands if names([pattern], command)] == named.split("; ")


@pytest.mark.parametrize(
    "wrapper", ["sudo -u me", "env -u A B=1", "timeout -s KILL 5", "xargs -n 1 -I X", "/usr/bin/time -f x"]
)
def test_the_value_of_a_wrappers_option_is_not_the_program(wrapper):
    [part] = parse(f"{wrapper} cat a").parts
    assert part.line == "cat a" and part.altered
