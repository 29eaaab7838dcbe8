"""Following a command to the files that it runs, and on through them. In doubt, a file counts."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from omp.workspace.entrypoints import files, git, programs, recipes
from omp.workspace.entrypoints.found import Folders, Found
from omp.workspace.entrypoints.imports import Imports
from omp.workspace.entrypoints.programs import INTERPRETER, JAVASCRIPT, MAKE, PACKAGE_MANAGER, PYTHON, SHELL
from omp.workspace.entrypoints.words import UNKNOWN, values_of, with_unknowns

MAX_DEPTH = 12
_MAKEFILES = {"just": ("justfile", "Justfile", ".justfile"), "make": ("GNUmakefile", "makefile", "Makefile")}
_IN_ALL_WORKSPACES = {"-r", "--recursive", "--workspaces", "--filter", "workspace", "workspaces"}


class Finder:
    def __init__(self, root: Path, env: Mapping[str, str], *, thorough: bool) -> None:
        self._root = root
        self._search_path = os.get_exec_path(env)
        self._python_path = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
        self._thorough = thorough
        # In the home folder, the user's own scripts are not the project's, and need no trust.
        self._found = Found(root, only_relative=not thorough and Path.home().is_relative_to(root))
        self._followed: set[object] = set()
        self._imports = Imports()
        self._depth = 0
        self._doubts = 0
        """How often something was found to run that its command does not name."""
        self._indirections = 0
        """How many scripts and recipes lie between the first command and the present one."""
        self._input_is_shown = False
        """Whether the present command has its input from a file or a here-document."""
        self._launched = False
        """Whether the project's packages are on PATH by now."""
        self.runs_sources = False
        """Whether it builds or tests the project, or decides only then what to run: any source file may."""

    @property
    def files(self) -> list[Path]:
        """In the order of their finding, which is a part of each stored digest."""
        return list(self._found.files.values())

    def sources(self) -> list[Path]:
        return list(files.sources(self._root, (*programs.CODE_SUFFIXES, "")))

    def command(self, text: str, folders: Folders) -> None:
        from omp.workspace.running.shell.parse import parse

        if self._depth >= MAX_DEPTH or not self._is_new(text, *folders):
            return
        self._depth += 1
        doubts = self._doubts
        script = parse(text)
        for value in re.findall(r"\bPYTHONPATH=(\S*)", text):
            self._python_path += with_unknowns(value).rstrip(";").split(os.pathsep)
        for part in script.parts:
            words = [with_unknowns(word.text) if word.is_dynamic else word.text for word in part.words]
            self._input_is_shown = "<" in text
            for wrapper in part.wrappers:
                self._executable(wrapper, folders)
            if words[:1] in (["cd"], ["pushd"]):
                folders = self._found.entered(words[-1], folders)
            else:
                self.program(words, folders)
        if self._doubts > doubts or script.is_broken or any(part.altered for part in script.parts):
            self._mentioned(text, folders)
        self._depth -= 1

    def program(self, words: list[str], folders: Folders) -> None:
        if not words:
            return
        first, *arguments = words
        name = os.path.basename(first)
        if UNKNOWN in name:
            self._doubt(programs.SHELL_SUFFIXES)
            self._unknown(arguments, folders)
            return
        self._launched |= re.fullmatch(programs.LAUNCHER, name) is not None
        doubts = self._doubts
        is_own = self._executable(first, folders) and not self._is_known(name)
        self._implied(name, folders)
        if is_own and self._doubts == doubts:
            return  # its arguments are data, unless it runs something that its text does not name
        for place in values_of(programs.FOLDER_OPTIONS, arguments):
            folders = self._found.entered(place, folders)
        if name in programs.DATA_ONLY:
            if name in ("awk", "sed"):
                self._found.add_named(values_of(("-f", "--file"), arguments), folders)
        elif name == "git":
            self._git(arguments, folders)
        elif re.fullmatch(MAKE, name):
            self._make(name.removeprefix("g"), arguments, folders)
        elif re.fullmatch(PACKAGE_MANAGER, name):
            self._package(arguments, folders)
        elif re.fullmatch(INTERPRETER, name):
            self._interpreter(name, arguments, folders)
        else:
            if re.fullmatch(programs.LAUNCHER, name) and UNKNOWN in arguments[:2]:
                self._doubt(programs.CODE_SUFFIXES)
            self._unknown(arguments, folders)

    # Kinds of program

    def installed_program(self, name: str, folders: Folders) -> None:
        """Count what the name may lead to among the project's packages."""
        if not self._thorough:
            return
        for folder in folders:
            search = [str(folder / entry) for entry in self._search_path]
            candidates = [shutil.which(name, path=os.pathsep.join(search))]
            if self._launched:
                candidates += (f"{folder}/node_modules/.bin/{name}", f"{folder}/.venv/bin/{name}")
            for path in filter(self._found.add, map(Path, filter(None, candidates))):
                self._environment_of(path)

    def _executable(self, word: str, folders: Folders) -> bool:
        """Count the program's file. Say whether the word is a path to one."""
        if "/" not in word:
            self.installed_program(word, folders)
            return False
        found = list(self._found.named(word, folders))
        is_there = self._run_all(found, folders)
        for path in found:
            self._environment_of(path)
        return is_there

    def _environment_of(self, program: Path) -> None:
        if self._thorough and os.path.isfile(program.parent.parent / "pyvenv.cfg"):
            self._found.add_named(programs.RUN_BY_A_VENV, [program.parent.parent])

    def _implied(self, name: str, folders: Folders) -> None:
        self.runs_sources |= name in programs.RUNS_SOURCES
        patterns = programs.implied_by(name)
        if self._thorough:
            patterns += programs.IMPLIED_INSTALLED.get(name, ())
        self._found.add_named(patterns, folders)
        if self._thorough and name not in programs.DATA_ONLY:  # any other may be written in Python
            self._found.add_named(programs.RUN_FROM_PYTHONPATH, self._python_folders(folders))

    def _python_folders(self, folders: Folders) -> Folders:
        """Those of PYTHONPATH, in which an empty entry means the working folder."""
        return self._found.all_named((entry.strip(UNKNOWN) or "." for entry in self._python_path), folders)

    def _interpreter(self, name: str, arguments: list[str], folders: Folders) -> None:
        is_shell = re.fullmatch(SHELL, name)
        is_python = re.fullmatch(PYTHON, name)
        self._run_all(self._found.all_named(values_of(programs.PRELOAD_OPTIONS, arguments), folders), folders)
        if name == "eval":
            self.command(" ".join(arguments).replace(UNKNOWN, "$_"), folders)
            return
        for index, word in enumerate(arguments):
            option = arguments[index - 1] if index else ""
            if is_shell and re.fullmatch(r"-[a-z]*c", option):
                self.command(word.replace(UNKNOWN, "$_"), folders)
                return
            if is_python and option == "-m":
                if not self._python_module(word, folders):
                    self.program(arguments[index:], folders)
                return
            if not is_shell and option in ("-c", "-e", "-p", "--eval"):
                imported = self._imports.of(word, f"{folders[0]}/-", list(map(str, folders)))
                self._run_all(map(Path, imported), folders)
                self._mentioned(word, folders)
                return
            if word.startswith("-") or option in programs.PRELOAD_OPTIONS:
                continue
            if UNKNOWN in os.path.basename(word):
                break
            if self._script(name, word, folders) or "/" in word:
                return
        if not {"--version", "-V", "-v", "--help"}.intersection(arguments):
            reads_a_pipe = not self._input_is_shown and all(word.startswith("-") for word in arguments)
            self._doubt(_suffixes_of(name), is_open=reads_a_pipe or UNKNOWN in "".join(arguments))

    def _script(self, interpreter: str, word: str, folders: Folders) -> bool:
        candidates = list(self._found.named(word, folders))
        if re.fullmatch(JAVASCRIPT, interpreter):
            for package in filter(os.path.isfile, [path / "package.json" for path in candidates]):
                candidates += [package, package.parent / recipes.package_main(files.text_of(package))]
            candidates += map(Path, self._imports.javascript_module(f"{folders[0]}/{word}"))
        candidates += [path / "__main__.py" for path in candidates]
        return self._run_all(candidates, folders, interpreter)

    def _python_module(self, name: str, folders: Folders) -> bool:
        if not re.fullmatch(r"[\w.]+", name):
            return False
        modules = self._imports.python_module(f"{name}.__main__", list(map(str, folders)))
        return self._run_all(map(Path, modules), folders)

    def _make(self, name: str, arguments: list[str], folders: Folders) -> None:
        given = values_of(programs.FILE_OPTIONS, arguments)
        if UNKNOWN in "".join(given):
            self._doubt((".mk", ""))
        values = given + values_of(programs.FOLDER_OPTIONS, arguments)
        targets = [word for word in arguments if re.fullmatch(r"[^-\d][^=]*", word) and word not in values]
        makefiles = self._found.all_named(given or _MAKEFILES[name], folders)
        texts = []
        for path in makefiles:  # it grows meanwhile
            if self._found.add(path):
                texts.append(files.text_of(path))
                included = map(with_unknowns, recipes.make_includes(texts[-1]))
                makefiles += [
                    each for each in self._found.all_named(included, folders) if each not in makefiles
                ]
        self._indirectly(recipes.make_commands("\n".join(texts), targets), folders)

    def _package(self, arguments: list[str], folders: Folders) -> None:
        words = [word for word in arguments if not word.startswith("-")]
        for workspace in values_of(("-w", "--workspace", "--filter"), arguments):
            folders = self._found.entered(workspace, folders)
        if _IN_ALL_WORKSPACES.intersection(arguments):
            members = self._found.all_named(("*/package.json", "*/*/package.json"), folders)
            folders = [
                *folders,
                *(path.parent for path in members if not files.is_installed(path, self._root)),
            ]
        commands = []
        for folder in folders:
            nearest = (each / "package.json" for each in (folder, *folder.parents))
            if (package := next(filter(self._found.add, nearest), None)) is not None:
                scripts = recipes.package_commands(files.text_of(package), words)
                self._indirectly(scripts, [package.parent])
                commands += scripts
        if not commands:
            self._unknown([word for word in words if word not in ("install", "test")], folders)

    def _git(self, arguments: list[str], folders: Folders) -> None:
        if not self._thorough:
            return
        for folder in folders:
            started = git.started_by([word.replace(UNKNOWN, "") for word in arguments], folder, self._root)
            for path in started.settings:
                self._found.add(path)
            self._launched |= ".husky" in "".join(map(str, started.hooks))  # it is a launcher too
            self._run_all(started.hooks, [started.top])
            self._indirectly(started.commands, [started.top])

    def _unknown(self, arguments: list[str], folders: Folders) -> None:
        """It may start any program that it is given, or run any file."""
        self._found.add_named(values_of(programs.FILE_OPTIONS, arguments), folders)
        for index, word in enumerate(arguments):
            if self._is_known(word):
                self.program(arguments[index:], folders)
                return
            if re.fullmatch(r"[\w.]+:\w+", word):  # an application, as uvicorn names one
                self._python_module(word.partition(":")[0], folders)
            elif re.fullmatch(r"\w[\w-]*", word):
                self._executable(word, folders)
                self._implied(word, folders)
            elif " " in word and not word.startswith("-"):
                self._indirectly([word.replace(UNKNOWN, "$_")], folders)
            if not re.search(programs.DATA_NAME, word):
                self._run_all(self._found.named(word.rpartition("=")[2], folders), folders)
            if word.endswith(".d"):  # a folder of scripts, as `run-parts` takes one
                self._mentioned(word, folders)

    @staticmethod
    def _is_known(name: str) -> bool:
        """A word such as `.` or `test` is more often an argument than a program."""
        if name in (".", "source", "eval", "test", "set", "type", "file", "read", "local", "export", "code"):
            return False
        runs_others = re.fullmatch(f"{INTERPRETER}|{PACKAGE_MANAGER}|{MAKE}|git", name)
        return bool(runs_others) or name in programs.DATA_ONLY

    # Files

    def _run_all(self, paths: Iterable[Path], folders: Folders, interpreter: str = "") -> bool:
        """Count these files, and what they go on to run. Say whether there was any."""
        present = list(filter(os.path.isfile, paths))
        for path in present:
            self._found.add(path)
            if not files.is_installed(path, self._root) and self._is_new(os.path.realpath(path)):
                self._follow(path, folders, interpreter)
        return bool(present)

    def _follow(self, path: Path, folders: Folders, interpreter: str) -> None:
        is_own = files.is_within(path, self._root)
        text = files.text_of(path)
        first_line = text.partition("\n")[0] if text.startswith("#!") else ""
        if path.suffix in (".py", *programs.JAVASCRIPT_SUFFIXES) or re.search("python|node", first_line):
            if is_own and self._thorough:
                self._follow_imports(path, folders)
        elif _is_shell_script(path, first_line, interpreter):  # one of the user's may run the project's
            self._indirectly([text], [*folders, path.parent] if is_own else folders)
        elif is_own and not re.search(programs.DATA_NAME, path.name):
            self._mentioned(text, [*folders, path.parent])

    def _follow_imports(self, script: Path, folders: Folders) -> None:
        search = list(dict.fromkeys(map(str, [script.parent, *folders, *self._python_folders(folders)])))
        modules = [str(script)]
        for module in modules:  # it grows meanwhile
            text = files.text_of(Path(module))
            for name in map(os.path.normpath, self._imports.of(text, module, search)):
                is_new = name not in self._found.files and self._found.add(Path(name))
                if is_new and not files.is_installed(name, self._root):
                    modules.append(name)
            if re.search(programs.STARTS_PROGRAMS, text):
                self.runs_sources = True
                quoted = re.findall(r"""["'`]([^"'`\n]{1,200})["'`]""", text)
                self._mentioned("\n".join(quoted), [*folders, Path(module).parent])

    def _indirectly(self, commands: Iterable[str], folders: Folders) -> None:
        self._indirections += 1
        for command in commands:
            self.command(command, folders)
        self._indirections -= 1

    def _doubt(self, suffixes: tuple[str, ...], *, is_open: bool = True) -> None:
        """Something runs that the text does not name. In the outermost command, any script may be meant."""
        self._doubts += 1
        self.runs_sources = True
        if is_open and not self._indirections:
            for path in files.sources(self._root, suffixes):
                self._found.add(path)

    def _mentioned(self, text: str, folders: Folders) -> None:
        """Count each script that a text names anywhere."""
        text = re.sub(r"(?m)^[ \t]*#.*|>+ *\S+", "", text)
        for word in dict.fromkeys(re.findall(r"[\w./*@+-]*[\w*]", text)):
            if word.strip("*/") and not re.search(programs.DATA_NAME, word):
                found = files.named(word.removeprefix("/"), folders)
                self._run_all([script for path in found for script in files.scripts_at(path)], folders)

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._followed
        self._followed.add(key)
        return is_new


def _suffixes_of(interpreter: str) -> tuple[str, ...]:
    if re.fullmatch(SHELL, interpreter):
        return programs.SHELL_SUFFIXES
    return (".py",) if re.fullmatch(PYTHON, interpreter) else programs.CODE_SUFFIXES


def _is_shell_script(path: Path, first_line: str, interpreter: str) -> bool:
    if re.fullmatch(SHELL, interpreter) or re.search(r"sh\b", first_line):
        return True
    return not first_line and path.suffix in ("", *programs.SHELL_SUFFIXES)
