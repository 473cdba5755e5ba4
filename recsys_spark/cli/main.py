"""Nightly top-k recommendations from ratings, trust and catalogues, on Spark and Delta."""

import logging
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from importlib import import_module

from recsys_spark.errors import UserError
from recsys_spark.secrets import redact

COMMANDS = (
    "demo",
    "init",
    "check",
    "run",
    "evaluate",
    "predict",
    "paths",
    "show",
    "similar",
    "status",
    "rollback",
    "erase",
    "prune",
)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = ArgumentParser(prog="recsys-spark", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A command starts sooner for not importing the others.
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        module = import_module(f"recsys_spark.cli.{name}")
        command = commands.add_parser(name, help=str(module.__doc__).splitlines()[0], description=module.__doc__)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    arguments = parser.parse_args(argv)
    return exit_status(arguments.execute, arguments)


def exit_status(execute: Callable[[Namespace], None], arguments: Namespace) -> int:
    """Run a command, with its progress and any failure on standard error."""
    log, handler = logging.getLogger("recsys_spark"), logging.StreamHandler()
    handler.setFormatter(_Redacting("%(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        execute(arguments)
    except UserError as error:
        log.error("error: %s", " ".join(str(error).splitlines()))
        return error.exit_status
    except BrokenPipeError:  # as in `status | head`
        return 1
    except Exception:
        log.error("%s", traceback.format_exc().rstrip())
        return 1
    return 0
