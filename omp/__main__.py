"""The entry point: start fast, and let no traceback out."""

import gc
import os
import sys
from io import TextIOWrapper

from omp.base import startup


def main() -> None:
    startup.shield_imports()  # any other import waits for this
    startup.restart_in_utf8()
    from contextlib import suppress

    from omp.base.scope import Scope

    gc.set_threshold(1_000_000, 10, 10)  # collecting during imports frees nothing
    streams = [stream for stream in (sys.stdout, sys.stderr) if isinstance(stream, TextIOWrapper)]
    for stream in streams:
        stream.reconfigure(errors="replace")
    startup.speak_as_the_terminal_does()
    scope = Scope()
    with scope.entered():
        code = _run()
    for stream in streams:
        with suppress(OSError):
            stream.flush()
    if scope.runs_extensions:  # they may rely on exit handlers, threads and open files being finished
        gc.unfreeze()
        sys.exit(code)
    os._exit(code)  # omp has closed all that is its own, and tearing down modules only takes time


def _run() -> int:
    try:
        if notice := startup.leave_deleted_folder():
            _report(notice)
    except FileNotFoundError as error:
        _report(str(error))
        return 1
    try:
        import click

        from omp.cli import cli

        try:
            return int(cli.main(prog_name="omp", standalone_mode=False) or 0)
        except click.ClickException as error:
            context = getattr(error, "ctx", None)
            hint = f" See `{context.command_path} --help`." if context else ""
            if isinstance(error, click.exceptions.NoArgsIsHelpError):
                error.show()
            else:
                _report(error.format_message() + hint)
            return error.exit_code
        except click.Abort:
            return 130
    except SystemExit as exit:
        return exit.code if isinstance(exit.code, int) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 1
    except Exception as error:
        from omp.base.reporting import explain

        _report(explain(error))
        return 1


def _report(message: str) -> None:
    from contextlib import suppress

    from omp.base.secrets import mask
    from omp.base.text import printable

    with suppress(OSError):
        print(f"omp: {printable(mask(message))}", file=sys.stderr)


if __name__ == "__main__":
    main()
