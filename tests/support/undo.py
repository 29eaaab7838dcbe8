"""Shared by the tests of undo: running calls, comparing trees, and random trees and commands."""

import os
import shlex
import stat
from pathlib import Path

from tests.support.scripted_model import call, say
from tests.support.user import eventually

YOLO = ["--approval-mode", "yolo"]


def work(user, *calls, prompt="Change it.", flags=YOLO, **options):
    return user.chat(*calls, say("Done."), prompt=prompt, flags=["-c", *flags], **options)


def bash(command, **arguments):
    return call("bash", command=command, **arguments)


def write(path, content):
    return call("write", path=str(path), content=content)


def slash(user, line, **options):
    done = user.run("chat", "-c", "-p", line, **options)
    return done.stdout + done.stderr


def pausing(user, first, then, meanwhile):
    """Run two calls, with the user at work between them."""
    then.hold_at, then.delay = -1, 0.03
    user.model.play([first, then, say("Done.")])
    process = user.start("chat", *YOLO, "-p", "Go.")
    eventually(lambda: len(user.model.requests) == 2)
    meanwhile()
    then.release.set()
    assert process.wait() == 0


def tree(folder, git=False):
    """The mode and the content of every file, link and folder. The top `.git` counts only with `git`."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if parent == str(folder) and not git and ".git" in folders:
            folders.remove(".git")
        for path in (os.path.join(parent, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                found[path] = (mode, os.readlink(os.fsencode(path)))
            else:
                found[path] = (mode, Path(path).read_bytes() if stat.S_ISREG(mode) else None)
    return found


def differing(one, other):
    return sorted({path for path, _ in one.items() ^ other.items()})


def kept(user):
    """The content of each file that /undo has kept, by its path below the folder of that time."""
    found = {}
    for folder in sorted(user.state.glob("undone/*")):
        for path, (_, content) in tree(folder, git=True).items():
            if content is not None:
                found[f"{folder.name}/{os.path.relpath(path, folder)}"] = content
    return found


def commit_all(user, cwd=None):
    user.git("add", "-A", cwd=cwd)
    user.git("commit", "-qm", "Work", "--allow-empty", cwd=cwd)


def plant(user, dice, *, crowded):
    """A random project. A `crowded` one is large enough for borrowing from git, and for the watcher."""
    folders = ["", "src/", "src/deep/er/", "data/", "out/", "with space/", "libs/inner/"]
    names = [
        "a.py",
        "b.txt",
        "dev.db",
        "run.log",
        "-dash",
        "new\nline",
        os.fsdecode(b"caf\xe9"),
        ".env",
        "c.csv",
    ]
    contents = [b"", b"same\n", b"crlf\r\nmixed\n", b"$Id: x $\n"]

    def scatter(number, among):
        for _ in range(number):
            content = dice.choice([*contents, dice.randbytes(40), dice.randbytes(4000)])
            file = user.write(dice.choice(among) + dice.choice(names), content)
            file.chmod(dice.choice([0o644, 0o644, 0o600, 0o755, 0o664, 0o640]))

    user.write(".gitignore", "data/\nout/\n*.log\n*.db\n.env\nlibs/\n")
    user.write(".gitattributes", dice.choice(["", "* text=auto\n", "*.py ident\n*.txt eol=crlf\n"]))
    scatter(20, folders)
    for number in range(220 if crowded else 0):
        user.write(f"src/many/{number % 7}/{number}.txt", f"{number}\n")
    user.git("config", "core.safecrlf", "false")
    user.git("add", "-f", user.write("tracked.log", "tracked, yet ignored"))
    commit_all(user)
    inner = user.write("libs/inner/committed", "inner").parent
    user.git("init", "-q", "--template=", cwd=inner)
    commit_all(user, inner)
    scatter(8, folders)  # uncommitted work
    user.write("data/large.bin", dice.randbytes(1_200_000))
    user.write("private/notes", "mine").parent.chmod(0o700)
    (user.project / "empty/folder").mkdir(parents=True)
    os.link(user.write("src/twin", "linked"), user.project / "data/twin")
    for name, target in (("link", "src"), ("src/dangling", "nowhere"), ("data/up", "../tracked.log")):
        (user.project / name).symlink_to(target)


def havoc(user, dice):
    """A random destructive command, on paths that exist now."""
    paths = sorted(os.path.relpath(path, user.project) for path in tree(user.project))
    paths = [path for path in paths if "/.git" not in path and "/many/" not in path and path.isprintable()]
    one, other = (shlex.quote(f"./{path}") for path in dice.choices(paths or ["nothing"], k=2))
    return dice.choice(
        [
            f"rm -rf {one}",
            f"rm -rf {one} {other}",
            f"mv {one} {other}",
            f"mv {one} moved-{dice.randrange(3)}",
            f"mv {one} swap; mv {other} {one}; mv swap {other}",
            f"echo {dice.random()} > {one}",
            f"echo more >> {one}; echo more >> src/twin",
            f"printf X | dd of={one} conv=notrunc",
            f"cp -a {one} {other}",
            f"rm -rf {one}; mkdir -p {one}/in; echo x > {one}/in/x",
            f"rm -rf {one}; echo file > {one}",
            f"rm -rf {one}; ln -s {other} {one}",
            f"ln -f {one} {other}; echo both >> {other}",
            f"chmod -R go-rwx {one}; chmod +x {other}",
            f"rm -f {one}/*; chmod -R a-w {one}",
            "find . -name '*.txt' -delete",
            "git clean -ffdxq",
            "git restore .",
            "git rm -rqf src",
            "git add -A",
            "rm -rf ./*",
        ]
    )


def wreck_and_undo(user, dice, mode):
    """Every byte is back after /undo, and none that was there before /undo is gone."""
    before = tree(user.project)
    staged = user.git("ls-files", "--stage")
    commands = [havoc(user, dice) for _ in range(dice.randint(1, 5))]
    work(user, *(bash(f"{command}; echo it ran") for command in commands), flags=["--approval-mode", mode])
    results = user.model.requests[-1].results[-len(commands) :]
    for result in results:  # moving or removing a secret file needs a yes, and without one nothing runs
        is_refused = result.startswith("Denied") and "which holds secrets" in result
        assert "it ran" in result or is_refused, (commands, results)
    after = tree(user.project)
    said = slash(user, "/undo overwrite")  # on a busy machine, a command may take long enough to be doubted
    assert not (wrong := differing(tree(user.project), before)), (wrong, commands, said)
    assert user.git("ls-files", "--stage") == staged, commands
    survivors = {*kept(user).values(), *(content for _, content in before.values()), None}
    assert {content for _, content in after.values()} <= survivors, commands
    if dice.random() < 0.3 and len(after) > 30:  # enough is left to go on with
        slash(user, "/redo")
        assert not differing(tree(user.project), after), commands
    return before != after
