"""Running a task per shard on a Ray cluster."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from loaders.errors import LoaderError, StorageError, import_optional

Answer = TypeVar("Answer")
_RETRIES = 5
_MOST_FAILURES_IN_A_ROW = 16
"""With so many and no success between them, the tasks that are left would fail too."""
_POLL_S = 0.5


class Cluster:
    """If this process is already connected to a cluster, that one is used, and left connected."""

    def __init__(self, address: object) -> None:
        if not isinstance(address, str) or not address:
            raise LoaderError(
                f"ray must be an address such as 'auto' or 'head:6379', not {address!r}."
            )
        self._address, self._ray = address, import_optional("ray", "ray", "Writing on a cluster")

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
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
        """Each task, with the result of `function(shared, *task)`, as they finish.

        Ray runs a task again if its worker, its machine or the storage fails. One that fails for
        good is reported once the others have finished.
        """
        with self._connected() as ray:
            cores = max(threads, 1)
            most = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
            if 0 < most < cores:  # With none, an autoscaler may be about to start some.
                raise LoaderError(
                    f"num_workers is {cores}, and no Ray node has over {most:g} CPUs."
                )
            remote = ray.remote(
                num_cpus=cores, max_retries=_RETRIES, retry_exceptions=[StorageError]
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
        """Takes each task out of `pending` as it ends."""
        failures, in_a_row = [], 0
        while pending and in_a_row < _MOST_FAILURES_IN_A_ROW:
            # All that have ended at once, since a wait costs as much as there are tasks.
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
            what, first = failures[0]
            cause = getattr(first, "cause", None) or first
            reason = str(cause).rstrip(".") if isinstance(cause, LoaderError) else repr(cause)
            others = f" {len(failures) - 1:,} more failed." if len(failures) > 1 else ""
            raise LoaderError(
                f"Ray could not write {what}: {reason}.{others} Finished shards are kept, and the "
                "same call writes the rest."
            ) from first
