"""The `dtdask` command: its table of commands, and how each way of ending becomes an exit status."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

import dtdask
from dtdask.cli import camera_commands, commands, output
from dtdask.cli.demo import demo
from dtdask.cli.discover_command import discover
from dtdask.cli.segment_command import segment
from dtdask.cli.session import one_cluster
from dtdask.core.errors import InputError, OutageError

app = App(
    "dtdask", help=dtdask.__doc__, version=dtdask.__version__, help_format="plaintext", result_action="return_value"
)


def run(job: str, /, *flags: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> int:
    """Run the commands in a TOML job file.

    Parameters
    ----------
    job
        The job file. Paths in it are relative to it.
    flags
        A corpus, or options of the command, which replace the file's.
    """
    from dtdask.cli.jobs import command_lines

    try:
        steps = [_parsed(line) for line in command_lines(app, job, flags)]
    except CycloptsError as error:
        raise InputError(f"{job}: {error}") from None
    with one_cluster():
        statuses = [command(*arguments.args, **arguments.kwargs) for command, arguments, _ in steps]
    return output.FAILED if output.FAILED in statuses else max(statuses)


for place, function in enumerate((
    demo, commands.info, commands.extract, commands.evaluate, commands.train, commands.predict,
    camera_commands.label, camera_commands.events, camera_commands.review, camera_commands.annotate,
    commands.export, commands.search, discover, segment,
    commands.synthesize, commands.mosaic, commands.plot, run,
)):  # fmt: skip
    app.command(function, sort_key=place)  # type: ignore[call-overload]


def _parsed(tokens: Sequence[str]) -> tuple:
    return app.parse_args(list(tokens), print_error=False, exit_on_error=False)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.say(f"note: {record.getMessage()}")


def execute(tokens: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    log, notes = logging.getLogger("dtdask"), _NoteHandler()
    log.addHandler(notes)
    try:
        command, arguments, _ = _parsed(tokens)
        return command(*arguments.args, **arguments.kwargs) or output.DONE
    except (CycloptsError, InputError, OutageError) as error:
        from dtdask.core.urls import redact

        output.say(f"dtdask: {' '.join(redact(error).splitlines())}")
        return output.FAILED if isinstance(error, OutageError) else output.BAD_INPUT
    except MemoryError as error:
        output.say(f"dtdask: there is not enough memory for these settings ({error})")
        return output.FAILED
    except KeyboardInterrupt:
        output.say("dtdask: interrupted")
        return output.INTERRUPTED
    except BrokenPipeError:  # as in `dtdask predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return output.FAILED
    finally:
        log.removeHandler(notes)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger().addHandler(logging.NullHandler())  # libraries log, with tracebacks, what we explain
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Importing makes nearly a million lasting objects, and each collection would visit them, so the first comes late.
    gc.set_threshold(1_000_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))
    status = execute(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
