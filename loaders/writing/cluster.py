"""Running a task per shard on a Ray cluster."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from loaders.errors import LoaderError, StorageError, import_optional

Answer = TypeVar("Answer")
_MAX_RETRIES = 5
_MAX_FAILURES_IN_A_ROW = 16
"""Stop after so many tasks have failed with no success between them: the rest would fail too."""
_POLL_S = 0.5


class Cluster:
    """A Ray cluster, to which this connects only while it runs tasks.

    If the process is already connected to a cluster, that one is used, and left connected.
    """

    def __init__(self, address: object) -> None:
        if not isinstance(address, str) or not address:
            raise LoaderError(
                f"ray must be an address such as 'auto' or 'head:6379', not {address!r}."
            )
        self._address = address
        self._ray = import_optional("ray", "ray", "Writing on a cluster")

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        ray = self._ray
        with contextlib.ExitStack() as stack:
            if not ray.is_initialized():
                try:
                    ray.init(self._address, logging_level="ERROR")
                except (OSError, ValueError, RuntimeError) as error:
                    raise LoaderError(f"Cannot reach Ray at {self._address}: {error}") from error
                stack.callback(ray.shutdown)
            yield ray

    def run(
        self, function: Callable[..., Answer], shared: Any, tasks: list[Any], threads: int
    ) -> Iterator[tuple[Any, Answer]]:
        """Yields each task with the result of `function(shared, *task)`, as they finish.

        Ray runs a task again if its worker, its machine or the storage fails. One that fails for
        good is reported once the others have finished, and is named by its first element.
        """
        with self._connection() as ray:
            cores = max(threads, 1)
            max_cores = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
            if 0 < max_cores < cores:  # With none, an autoscaler may be about to start some.
                raise LoaderError(
                    f"num_workers is {cores}, but no Ray node has more than {max_cores:g} CPUs. "
                    "Lower num_workers."
                )
            remote = ray.remote(
                num_cpus=cores, max_retries=_MAX_RETRIES, retry_exceptions=[StorageError]
            )(function)
            try:
                stored = ray.put(shared)
            except Exception as error:
                raise LoaderError(f"The source cannot be sent to Ray's workers: {error}") from error
            pending = {remote.remote(stored, *task): task for task in tasks}
            try:
                yield from self._results(pending)
            finally:
                for reference in pending:
                    ray.cancel(reference)

    def _results(self, pending: dict[Any, Any]) -> Iterator[tuple[Any, Any]]:
        """Yields results, and raises at the end if any task failed. Ended tasks leave `pending`."""
        failures = []
        in_a_row = 0
        while pending and in_a_row < _MAX_FAILURES_IN_A_ROW:
            # Collect many at once, since the cost of a wait grows with the number of tasks.
            ready, _ = self._ray.wait(list(pending), num_returns=len(pending), timeout=_POLL_S)
            for reference in ready:
                task = pending.pop(reference)
                try:
                    result = self._ray.get(reference)
                except self._ray.exceptions.RayError as error:
                    failures.append((task[0], error))
                    in_a_row += 1
                else:
                    in_a_row = 0
                    yield task, result
        if failures:
            shard, first_error = failures[0]
            raise _tasks_error(shard, first_error, len(failures)) from first_error


def _tasks_error(shard: object, error: Exception, failures: int) -> LoaderError:
    """Describes the first task that failed, and counts the others."""
    cause = getattr(error, "cause", None) or error
    reason = str(cause).rstrip(".") if isinstance(cause, LoaderError) else repr(cause)
    others = f" {failures - 1:,} more failed." if failures > 1 else ""
    return LoaderError(
        f"Ray could not write {shard}: {reason}.{others} Finished shards are kept, and the same "
        "call writes the rest."
    )
