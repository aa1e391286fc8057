"""Running a task per shard on a Ray cluster."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from loaders.errors import LoaderError, needed

Answer = TypeVar("Answer")
_RETRIES = 5


class Cluster:
    """If this process is already connected to a cluster, that one is used, and left connected."""

    def __init__(self, address: object) -> None:
        if not isinstance(address, str) or not address:
            raise LoaderError(
                f"ray must be an address such as 'auto' or 'head:6379', not {address!r}."
            )
        self._address, self._ray = address, needed("ray", "ray", "Writing on a cluster")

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

        Ray runs a task again if its worker or its machine dies.
        """
        with self._connected() as ray:
            cores = max(threads, 1)
            most = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
            if 0 < most < cores:  # With none, an autoscaler may be about to start some.
                raise LoaderError(
                    f"num_workers is {cores}, and no Ray node has over {most:g} CPUs."
                )
            remote = ray.remote(num_cpus=cores, max_retries=_RETRIES)(function)
            try:
                stored = ray.put(shared)
            except Exception as error:
                raise LoaderError(f"The source cannot be sent to Ray's workers: {error}") from error
            pending = {remote.remote(stored, *task): task for task in tasks}
            try:
                while pending:
                    (ready,), _ = ray.wait(list(pending))
                    task = pending.pop(ready)
                    yield task, self._result(ready, task[0])
            finally:
                for reference in pending:
                    ray.cancel(reference)

    def _result(self, reference: Any, what: object) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            reason = str(cause).rstrip(".") if isinstance(cause, LoaderError) else repr(cause)
            raise LoaderError(
                f"Ray could not write {what}: {reason}. Finished shards are kept."
            ) from error
