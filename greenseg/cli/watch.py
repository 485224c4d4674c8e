"""Segment each image that appears in a directory, until stopped."""

import argparse
import json
import logging
import threading
import time
import zlib
from pathlib import Path

from greenseg.atomic import prepare_directory
from greenseg.cli import options
from greenseg.cli.messages import UsageError, log_message, print_library_log, substitute_flags
from greenseg.cli.record_printer import print_records
from greenseg.cli.signals import install_stop_handler
from greenseg.errors import INPUT_ERRORS, format_error
from greenseg.pipeline.batch import BatchOptions, run_batch
from greenseg.pipeline.file_watcher import FileState, poll_stable_files, read_file_state
from greenseg.pipeline.jobs.fingerprint import compute_config_fingerprint
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.jobs.workers import Workers, open_workers

_JOURNAL_NAME = ".greenseg-watch.jsonl"
_FIRST_RETRY_DELAY_S = 30
_RETRY_BACKOFF_FACTOR = 4
_BATCH_OPTIONS = BatchOptions(always_write_summary=True, rewrite_error=substitute_flags)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    options.add_batch_arguments(parser)
    options.add_debounce_argument(parser, 1)


def run_command(args: argparse.Namespace) -> int:
    config = options.make_job_config(args)
    if not args.directory.is_dir():
        raise UsageError(f"{args.directory}: there is no such directory")
    if config.exports.writes_table:
        raise UsageError(
            "--export includes table, which watch would rewrite for each image; use csv"
        )
    prepare_directory(args.output_directory)
    stop_event = install_stop_handler()
    log_message(f"watching {args.directory}")
    with print_library_log(logging.WARNING), open_workers(None, args.threads) as workers:
        _watch_directory(args, config, workers, stop_event)
    return 0


def _watch_directory(
    args: argparse.Namespace, config: JobConfig, workers: Workers, stop_event: threading.Event
) -> None:
    fingerprint = compute_config_fingerprint(config)
    settings = (args.directory.resolve(), fingerprint, config.exports.names, config.plane)
    journal = _Journal(args.output_directory / _JOURNAL_NAME, ascii(settings))
    # A file that failed is retried when it changes, and otherwise with exponential backoff.
    retries: dict[tuple[Path, FileState], tuple[float, float]] = {}
    polls = poll_stable_files(args.directory, args.debounce_s, stop_event)
    for path, state in (item for stable_files in polls for item in stable_files.items()):
        retry_time, delay_s = retries.get((path, state), (0, _FIRST_RETRY_DELAY_S))
        if journal.has_entry(path, state) or time.monotonic() < retry_time:
            continue
        if stop_event.is_set() or read_file_state(path) != state:
            continue
        try:
            records = run_batch([path], config, _BATCH_OPTIONS, workers)
            if print_records(records, config.model.modality, args.json):
                journal.add_entry(path, state)
                continue
        except INPUT_ERRORS as error:
            log_message(format_error(error))
        retries[path, state] = time.monotonic() + delay_s, delay_s * _RETRY_BACKOFF_FACTOR


class _Journal:
    """An append-only list of finished files, each with its state and a hash of the settings."""

    def __init__(self, path: Path, settings: str) -> None:
        self._path = path
        self._settings_hash = zlib.crc32(settings.encode())
        self._lines = set(path.read_text(errors="replace").splitlines()) if path.exists() else set()

    def has_entry(self, path: Path, state: FileState) -> bool:
        return self._format_line(path, state) in self._lines

    def add_entry(self, path: Path, state: FileState) -> None:
        line = self._format_line(path, state)
        self._lines.add(line)
        with self._path.open("a") as file:
            # The newline comes first, so a line truncated by a power failure corrupts no other.
            file.write("\n" + line)

    def _format_line(self, path: Path, state: FileState) -> str:
        return json.dumps([path.name, *state, self._settings_hash])
