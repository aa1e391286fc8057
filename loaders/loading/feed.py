"""Cutting one epoch into batches, and handing those to the engine."""

from collections import deque
from collections.abc import Callable

from loaders.interrupts import Finalizer
from loaders.loading.batches.batch import Batch
from loaders.loading.engine.reuse import Lease
from loaders.loading.engine.threads import Engine
from loaders.loading.epoch_plan import EpochPlan
from loaders.loading.order.epoch_order import EpochOrder
from loaders.loading.supply.opening import open_supply
from loaders.transforms.kernels.rng import ORDER_STREAM, SAMPLE_STREAM, epoch_key


class Feed:
    """Owns an epoch's supply and engine, which stop when it is stopped or dropped.

    It gives this rank's batches of the `order`, from the point at which `used` have been.
    """

    def __init__(self, plan: EpochPlan, epoch: int, order: EpochOrder, used: int) -> None:
        self.order = order
        self.batches = plan.sampling.batches_of(order, used, plan.settings, plan.share)
        self.length = len(self.batches)
        self.submitted: deque[Batch] = deque()
        """The batches that have gone to the engine, until their user takes them."""
        self._plan = plan
        self._sample_key = epoch_key(plan.settings.seed, epoch, SAMPLE_STREAM)
        self._order_key = epoch_key(plan.settings.seed, epoch, ORDER_STREAM)
        self._slots = plan.batches_ahead + 1
        self._count = 0
        self._supply = open_supply(plan, order, self.batches)
        self._lease = Lease()
        self._engine: Engine | None = None
        self._stop_actions = [self._supply.close]
        self.stop = Finalizer(self, call_each, self._stop_actions, must_finish=True)

    def start(self) -> None:
        """Starts the engine's threads and the first batches, as far as that has not been done."""
        if self._engine is None:
            self._engine = self._lease_engine()
        self.submit_until(self._plan.batches_ahead)

    def _lease_engine(self) -> Engine:
        """Takes over an idle engine, or else starts one."""
        plan = self._plan
        lease = self._lease = Lease()
        self._stop_actions.append(lease.stop)
        size = self._slots, plan.read_concurrency, plan.num_workers
        if plan.idle_engines.pass_to(lease, lambda engine: engine.can_serve(*size)):
            assert lease.engine
            lease.engine.set_key(self._sample_key)
        else:
            lease.engine = plan.new_engine(self._sample_key, self._slots, plan.num_workers)
            lease.engine.start()
        return lease.engine

    @property
    def is_idle(self) -> bool:
        """Whether the engine has done every batch that it has been given."""
        return self._engine is None or all(map(self._engine.is_done, range(self._slots)))

    @property
    def is_all_made(self) -> bool:
        """Whether the engine has done all of the epoch's batches."""
        return self._count == self.length and self.is_idle

    def rest(self) -> None:
        """Lets go of all threads until the next `start`. Submitted batches keep their results.

        Any that the user has taken must have been waited for.
        """
        for batch in self.submitted:
            batch.wait()
        self._supply.rest()
        if self._plan.num_workers:
            self._plan.idle_engines.keep(self._lease)
            self._stop_actions.pop()
            self._engine = None

    def submit_until(self, end: int) -> None:
        """Starts the batches before number `end` that have not been started."""
        assert self._engine
        plan = self._plan
        for number in range(self._count, min(end, self.length)):
            positions = self.batches.positions(number)
            stand_ins = None
            if plan.skips_bad_samples and plan.has_other_ranks:
                stand_ins = self.order.stand_ins(int(positions[0]), self._order_key)
            batch = Batch(plan, self._sample_key, self.order.at(positions), stand_ins)
            batch.submit(self._supply, self._engine, slot=number % self._slots)
            self.submitted.append(batch)
            self._count += 1


def call_each(actions: list[Callable[[], None]]) -> None:
    for action in actions:
        action()
