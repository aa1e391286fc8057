"""A profile in words: its verdict, its table of facts and its notes."""

from collections.abc import Iterable

import numpy as np

from workbench.results.profile import Advice, CacheState, Costs, Part, ProfileResult
from workbench.results.units import (
    bytes_text,
    count_text,
    duration_text,
    number_text,
    rate_text,
    ratio_text,
)

SHORT_EPOCH_BATCHES = 40
"""In a shorter epoch, the wait for the first batch lowers the rate noticeably."""
BUSY_MACHINE_SHARE = 0.15
_MIN_LISTED_SHARE = 0.005
_PERCENTILES = (50, 95, 99)
_CAUSE_TEXTS = {
    "read": "reading from storage",
    "decode": "decoding",
    "transform": "the transforms",
    "transfer": "the transfer to the device, and the work there",
    "other": "the loader, in a stage that was not timed",
    "collate": "collating the samples into batches",
    "handover": "handing the batches over from the workers' processes",
    "startup": "starting the workers for each epoch",
}
CAUSE_NAMES = {
    "read": "read: waiting for the storage",
    "decode": "decode",
    "transform": "transform",
    "transfer": "transfer to the device",
    "other": "other",
    "collate": "collate",
    "handover": "hand-over",
    "startup": "start-up",
    "step": "step: the trainer at work",
}
_LISTED_PARTS = 3


def bottleneck_text(cause: str, shares: dict[str, float], is_from_memory: bool) -> str:
    """Names a cause of waiting as the bottleneck. If another has a larger share, it says why."""
    if cause == "read" and is_from_memory:
        return "The bottleneck is copying from the page cache."
    text = f"The bottleneck is {_CAUSE_TEXTS[cause]}."
    largest = max(shares, key=shares.__getitem__)
    if shares[largest] > shares[cause]:
        text += (
            f" More of the time goes to {_CAUSE_TEXTS[largest]} ({shares[largest]:.0%} against "
            f"{shares[cause]:.0%}), but the workers already run out of data: if that were faster, "
            "they would only stand idle for longer."
        )
    return text


def part_name(part: Part) -> str:
    """Names a place in a dataset, such as "Blur (Cats.__getitem__, line 9)"."""
    place, _, code = part.line.partition(": ")
    if part.step:
        return f"{part.step} ({place})" if place else part.step
    return f"`{code}` ({place})" if code else place


def busy_machine_warning(others_cpu_share: float) -> list[str]:
    """Gives a warning if other programs took a good part of the cores, and otherwise nothing."""
    if others_cpu_share < BUSY_MACHINE_SHARE:
        return []
    return [
        f"The machine was busy: other programs took {others_cpu_share:.0%} of its cores. The rates "
        "are too low for that, and more workers gain less than they would."
    ]


def profile_verdict(result: ProfileResult) -> list[str]:
    """Gives the finding, and then the next step if there is one."""
    finding = _finding(result)
    if not result.cache.fits_in_memory:
        caveat = (
            "But this run was warm, and the whole dataset does not fit in memory, so training "
            "will read it from storage. Next step: profile with cache='cold'."
        )
        return [finding, caveat]
    if result.bottleneck == "trainer":
        return [finding, "Tuning the loader will not help."]
    if result.advice:
        return [finding, _next_step(result.advice, result.images_per_s)]
    return [finding]


def _finding(result: ProfileResult) -> str:
    """Says what rate was reached, and what limits it."""
    rate = rate_text(result.images_per_s)
    share = f"{result.stall_share:.0%}"
    if result.bottleneck == "trainer":
        return (
            f"The trainer is the bottleneck: it runs at {rate} and waits for data "
            f"{share} of the time."
        )
    if result.demand:
        demand = number_text(result.demand)
        text = f"The trainer waits {share} of the time: it gets {rate} and could take {demand}."
    else:
        text = f"Alone, the loader delivers {rate}."
    text += f" {bottleneck_text(result.bottleneck, result.stall_shares, result.is_from_memory)}"
    costs = result.costs
    if costs and (part := costs.slowest_part(result.bottleneck)):
        cost = duration_text(part.seconds)
        return f"{text} Its slowest part is {part_name(part)}, at {cost} per image."
    if result.bottleneck == "transform" and costs and costs.slowest_step:
        cost = duration_text(costs.steps_s[costs.slowest_step])
        text += f" The slowest is {costs.slowest_step}, at {cost} per image."
    return text


def _next_step(advice: Advice, images_per_s: float) -> str:
    """Words the advice, with its gain over the present `images_per_s`."""
    text = f"Next step: {advice.step[0].lower()}{advice.step[1:]}."
    if advice.images_per_s:
        gain = advice.images_per_s / images_per_s
        how = "at most" if advice.is_upper_bound else "about"
        rate = rate_text(advice.images_per_s)
        text += f" Expect {how} {rate}, {ratio_text(gain)} times the rate now."
    return text


def wait_percentiles_s(result: ProfileResult) -> dict[int, float]:
    """The trainer's wait for a batch, by percentile."""
    waits_s = [wait.wait_s for wait in result.waits]
    return {percent: float(np.percentile(waits_s, percent)) for percent in _PERCENTILES}


def named_capacities(result: ProfileResult) -> dict[str, float]:
    """What each stage could deliver alone. A DataLoader's workers also collate."""
    capacities = result.capacity_images_per_s
    if "collate" in capacities:
        capacities["all but reading"] = capacities.pop("decode and transform")
    return capacities


def profile_facts(result: ProfileResult) -> dict[str, str]:
    """The rows of a profile's table of facts, by heading."""
    subject = result.subject
    waits = [f"p{percent} {duration_text(s)}" for percent, s in wait_percentiles_s(result).items()]
    stages = [f"{stage} {rate_text(rate)}" for stage, rate in named_capacities(result).items()]
    facts = {
        "Loader": subject.description,
        "Measured": f"{count_text(result.images, 'image')} in {duration_text(result.elapsed_s)}",
        "Page cache": _cache_text(result.cache),
        "First batch": duration_text(result.first_batch_s),
        "Wait per batch": ", ".join(waits),
        "Time stalled": _stall_text(result),
        "Each stage alone": ", ".join(stages),
    }
    if result.costs and subject.kind == "loaders":
        gil_share = result.costs.gil_wait_s / max(result.costs.work_s, 1e-12)
        facts["Waiting for the GIL"] = f"{gil_share:.0%} of the workers' time"
    if result.costs:
        facts |= _cost_facts(result.costs)
    if storage := result.storage:
        facts["Storage"] = (
            f"{bytes_text(storage.bandwidth_bytes_per_s)}/s at best, and "
            f"{duration_text(storage.latency_s)} for one read of {bytes_text(storage.read_bytes)}"
        )
    if subject.listing_s is not None:
        facts["Listing the folder"] = duration_text(subject.listing_s)
    cores = count_text(result.machine.cores, "core")
    facts["Machine"] = f"{cores}, {bytes_text(result.machine.memory_bytes)} of memory"
    return {heading: text for heading, text in facts.items() if text}


def _cost_facts(costs: Costs) -> dict[str, str]:
    """The rows that say what one image costs."""

    def listed(pairs: Iterable[tuple[str, float]], separator: str = ", ") -> str:
        return separator.join(f"{name} {duration_text(s)}" for name, s in pairs if s >= 1e-6)

    facts = {}
    if costs.parts:
        stages = ("read", "decode", "transform", "collate", "handover")
        facts["Work per image"] = listed((stage, getattr(costs, f"{stage}_s")) for stage in stages)
        named = [(part_name(part), part.seconds) for part in costs.parts if part.line or part.step]
        facts["Slowest parts"] = listed(named[:_LISTED_PARTS], "; ")
    facts["Transforms per image"] = listed(sorted(costs.steps_s.items(), key=lambda pair: -pair[1]))
    return facts


def _cache_text(cache: CacheState) -> str:
    if not cache.asked:
        return "left as it was"
    return f"{cache.asked}, {'verified' if cache.verified else 'not verified'}"


def _stall_text(result: ProfileResult) -> str:
    """The share of the time that the trainer waited, and its main causes."""
    shares = result.stall_shares
    causes = [f"{name} {share:.0%}" for name, share in shares.items() if share >= _MIN_LISTED_SHARE]
    total = f"{result.stall_share:.0%}"
    return f"{total} ({', '.join(causes)})" if causes else total


def profile_notes(result: ProfileResult) -> list[str]:
    """Lists the ways in which real training may differ from this profile."""
    notes = [*result.cache.notes, *busy_machine_warning(result.others_cpu_share)]
    batches = result.epoch_batches
    if batches and batches < SHORT_EPOCH_BATCHES and result.bottleneck != "trainer":
        notes.append(
            f"An epoch ends after batch {batches}, and the start of each one adds to the waits. "
            "So a larger dataset would load faster."
        )
    if result.trainer == "sleep":
        notes.append(
            "The training step was a sleep, which frees the CPU and the GIL. With a real step, "
            "the trainer may wait more."
        )
    return notes
