"""What omp knows about the way in which programs come to run a project's files."""

from collections.abc import Sequence

SHELL = r"(ba|z|da|k|a|fi)?sh|source|\.|eval"
PYTHON = r"(python|pypy)[\d.]*"
JAVASCRIPT = r"node(js)?|deno|bun|tsx|ts-node"
INTERPRETER = rf"{SHELL}|{PYTHON}|{JAVASCRIPT}|perl|ruby|php|lua|Rscript|pwsh"
PACKAGE_MANAGER = r"npm|pnpm|yarn|bun"
LAUNCHER = rf"{PACKAGE_MANAGER}|npx|bunx|uvx?|poetry|pipenv|pdm|hatch|source"
"""These put the project's own packages on PATH."""
MAKE = r"g?make|just"

SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".fish")
JAVASCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx")
CODE_SUFFIXES = (
    *(*SHELL_SUFFIXES, *JAVASCRIPT_SUFFIXES, ".py", ".rb", ".pl", ".php", ".lua", ".mk", ".rs", ".go"),
    *(".c", ".cc", ".cpp", ".h", ".java", ".kt", ".kts", ".gradle", ".swift", ".cs", ".ex", ".exs", ".vue"),
)
DATA_NAME = r"\.(txt|log|md|csv|jsonl?|ya?ml|toml|db|sqlite3?|duckdb|env|lock|pdf|png)$"
STARTS_PROGRAMS = (
    r"subprocess|os\.(system|popen|exec|spawn)|importlib|runpy|\bexec\(|child_process|execa|Bun\.spawn"
)
FOLDER_OPTIONS = ("-C", "--directory", "--dir", "--prefix", "--cwd", "--project", "--working-directory")
FILE_OPTIONS = ("-f", "--file", "--makefile", "--justfile", "-c", "--config", "--taskfile")
PRELOAD_OPTIONS = ("-r", "--require", "--import", "--loader", "--preload", "--rcfile", "--init-file")

# The files that these are given are data to them.
DATA_ONLY = frozenset(
    """: [ [[ awk basename black cat cc chmod chown clang clang-format cmp code comm cp curl cut date diff
    dirname du echo egrep eslint exit export false file flake8 g++ gcc gofmt grep gzip head isort jq kill ln
    local logger ls md5sum mkdir mv mypy notify-send prettier printf pwd read readlink realpath return rg rm
    rmdir rsync ruff rustfmt scp sed set sha256sum shellcheck shfmt shift sleep sort stat tail tar tee test
    touch tr true tsc type uniq unset unzip wc wget which yq zip""".split()  # noqa: SIM905
)
# These can put any content in a file.
WRITES_FILES = frozenset(
    "awk cp curl dd install ln mv patch rsync scp sed tar tee unzip wget".split()  # noqa: SIM905
)
GIT_WRITES_FILES = frozenset(
    "am apply checkout cherry-pick merge mv pull rebase reset restore revert stash switch".split()  # noqa: SIM905
)
# These build or test the project as a whole, so any of its source files may run.
RUNS_SOURCES = frozenset(
    """ava cargo ctest dotnet go gradle gradlew jest mix mocha mvn mvnw next nox phpunit playwright pytest
    rake rspec swift tox unittest vite vitest webpack""".split()  # noqa: SIM905
)

_PYTEST = ("conftest.py", "test*/conftest.py", "test*/*/conftest.py")
_GRADLE = ("build.gradle*", "settings.gradle*")
_PRE_COMMIT = (".pre-commit-config.yaml",)
# Files that a program runs, or takes commands from, without being told.
IMPLIED: dict[str, tuple[str, ...]] = {
    "pytest": _PYTEST,
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "invoke": ("tasks.py",),
    "pip": ("setup.py",),
    "pip3": ("setup.py",),
    "cargo": ("build.rs", "*/build.rs", "*/*/build.rs", ".cargo/config*"),
    "rake": ("Rakefile",),
    "bundle": ("Gemfile",),
    "composer": ("composer.json",),
    "mix": ("mix.exs",),
    "gradle": _GRADLE,
    "gradlew": _GRADLE,
    "mvn": ("pom.xml",),
    "mvnw": ("pom.xml",),
    "cmake": ("CMakeLists.txt",),
    "task": ("[Tt]askfile.y*ml",),
    "mise": ("mise.toml", ".mise.toml"),
    "deno": ("deno.json*",),
    "direnv": (".envrc",),
    "vagrant": ("Vagrantfile",),
    "compose": ("compose.y*ml", "docker-compose.y*ml"),
    "docker-compose": ("compose.y*ml", "docker-compose.y*ml"),
    "pre-commit": _PRE_COMMIT,
    "pre_commit": _PRE_COMMIT,
    "lefthook": ("lefthook*.y*ml", ".lefthook*.y*ml"),
    "lint-staged": (".lintstagedrc*", "package.json"),
    "vitest": ("vite.config.*",),
}

RUN_BY_A_VENV = ("lib/python*/site-packages/*.pth", "lib/python*/site-packages/sitecustomize.py")
RUN_FROM_PYTHONPATH = ("sitecustomize.py", "usercustomize.py", "sitecustomize/__init__.py")
# A shell is started, and git starts ssh, by way of PATH, whatever the command says.
ALWAYS_STARTED = ("bash", "sh", "env", "ssh")
_NPM_START = (".npmrc", ".yarnrc*", ".pnpmfile.cjs")
# The same, among what is installed or set up on this machine.
IMPLIED_INSTALLED: dict[str, Sequence[str]] = {
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn"), _NPM_START),
    "typescript-language-server": ("node_modules/typescript/lib/*.js",),
    "rust-analyzer": (".cargo/config*", "rust-toolchain*", "rust-analyzer.toml"),
}


def implied_by(name: str) -> list[str]:
    """Tools from npm are configured by a script that is named after them."""
    scripts = [f"{name}.config.*[jt]s", f".{name}rc.*js"] if name.replace("-", "").isalnum() else []
    return [*IMPLIED.get(name, ()), *scripts]
