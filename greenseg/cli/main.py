"""The two entry points. `greenseg-edge` has the commands that need only the base install."""

import argparse
import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from greenseg import _core

_EDGE_COMMANDS = ("run", "watch", "live", "info")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from greenseg.cli.messages import UsageError

        raise UsageError(f"{message} (see {self.prog} --help)")


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version  # slow to import, and `run` does not need it

        print(parser.prog, version("greenseg"))
        parser.exit()


def edge_main(argv: Sequence[str] | None = None) -> int:
    return _dispatch_command("greenseg-edge", _EDGE_COMMANDS, argv)


def main(argv: Sequence[str] | None = None) -> int:
    return _dispatch_command("greenseg", (*_EDGE_COMMANDS, "train", "evaluate", "explain"), argv)


def _dispatch_command(
    program: str, command_names: Sequence[str], argv: Sequence[str] | None
) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    selected_name = arguments[0] if arguments and arguments[0] in command_names else None
    # Startup takes most of the time for one tile. The edge commands multiply no matrices, and their
    # imports create no garbage. NumPy must not be imported before this point.
    optimizes_startup = argv is None and selected_name in _EDGE_COMMANDS
    if optimizes_startup:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        _core.tune_heap()
        gc.disable()
        atexit.register(gc.freeze)
    parser = _Parser(prog=program, description="Segments medical images without neural networks.")
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="print the version and exit"
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in [selected_name] if selected_name else command_names:
        command = import_module(f"greenseg.cli.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(run_command=command.run_command)
        command.add_arguments(subparser)
    if optimizes_startup:
        gc.freeze()
        gc.enable()
    return _run_and_report_errors(program, parser, arguments)


def _run_and_report_errors(
    program: str, parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> int:
    from greenseg.cli.messages import FatalError, UsageError, log_message
    from greenseg.errors import INPUT_ERRORS, format_error

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a corrupt file gets a single line
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log_message(f"{program}: {message}")
            args = parser.parse_args(arguments)
            return args.run_command(args)
    except UsageError as error:
        log_message(f"{program}: {error}")
        return 2
    except FatalError as error:
        log_message(f"{program}: {error}")
        return 1
    except BrokenPipeError:
        # Without this redirection, the flush of stdout at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except INPUT_ERRORS as error:
        for line in getattr(error, "problems", [format_error(error)]):
            log_message(f"{program}: {line}")
        return 1
    except KeyboardInterrupt:
        return 130
