"""One writer of top-level tables at a time. A holder that is killed does not keep the others out for long."""

import fcntl
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError

from recsys_spark.errors import UserError
from recsys_spark.location import Location

log = logging.getLogger(__name__)


class Lease(Protocol):
    def try_take(self) -> bool: ...

    def confirm(self) -> None:
        """Raise unless it is still held. Call this before each commit."""

    def give_up(self) -> None: ...


class FileLease:
    """A file lock, which the kernel frees when its holder dies."""

    def __init__(self, place: Location) -> None:
        self._file = Path(place.uri).open("a")  # noqa: SIM115

    def try_take(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def confirm(self) -> None:
        pass

    def give_up(self) -> None:
        self._file.close()


class LogLease:
    """For stores without locks: the log of an empty Delta table, where only one writer can add each version.

    The holder keeps adding versions. A waiter that sees none for `seconds` takes over, so no clocks need agree.
    """

    _SCHEMA = pa.schema([("unused", pa.bool_())])

    def __init__(self, place: Location, seconds: float = 30) -> None:
        with suppress(DeltaError):  # another writer created it first
            DeltaTable.create(str(place), self._SCHEMA, mode="ignore")
        self._table = DeltaTable(str(place))
        self._seconds = seconds
        self._seen = (self._table.version(), time.monotonic())
        self._held = False
        self._stop = threading.Event()
        self._committing = threading.Lock()

    def try_take(self) -> bool:
        self._table.update_incremental()
        if self._table.version() != self._seen[0]:
            self._seen = (self._table.version(), time.monotonic())
        is_taken = next(iter(self._table.history(1))).get("lease") == "taken"
        if is_taken and time.monotonic() - self._seen[1] < self._seconds:
            return False
        self._held = self._commit("taken")
        if self._held:
            threading.Thread(target=self._keep_alive, name="lease", daemon=True).start()
        return self._held

    def confirm(self) -> None:
        if not self._renew("taken"):
            raise UserError("another command took over the warehouse while this one was stalled; run it again")

    def give_up(self) -> None:
        self._stop.set()
        self._renew("free")

    def _keep_alive(self) -> None:
        while not self._stop.wait(self._seconds / 5):
            with suppress(OSError, DeltaError):  # the next beat may get through
                self._renew("taken")

    def _renew(self, state: str) -> bool:
        with self._committing:
            renewed = self._held and self._commit(state)
            self._held = renewed and state == "taken"
            return renewed

    def _commit(self, state: str) -> bool:
        """Add the version after the last one seen, unless someone else has."""
        properties = CommitProperties({"lease": state}, max_commit_retries=0)
        version = self._table.version() + 1
        try:
            self._table.create_write_transaction([], "append", self._SCHEMA, commit_properties=properties)
        except CommitFailedError:
            return False
        self._table.load_as_version(version)
        return True


@contextmanager
def lease(warehouse: Location, wait_seconds: float = 3600) -> Iterator[Lease]:
    held: Lease = (FileLease if warehouse.is_local else LogLease)(warehouse / "_lease")
    try:
        deadline = time.monotonic() + wait_seconds
        if not held.try_take():
            log.warning("Waiting for another command to finish writing to %s", warehouse)
            while not held.try_take():
                if time.monotonic() > deadline:
                    raise UserError(f"another command is still writing to {warehouse}; try again when it has ended")
                time.sleep(0.5)
        yield held
    finally:
        held.give_up()
