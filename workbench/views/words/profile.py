"""A profile in words: its verdict, its table of facts and its notes."""

import numpy as np

from workbench.results.profile import Advice, CacheState, ProfileResult
from workbench.results.units import bytes_text, count_text, duration_text, number_text, rate_text

SHORT_EPOCH_BATCHES = 40
"""In a shorter epoch, the wait for the first batch lowers the rate noticeably."""
_MIN_LISTED_SHARE = 0.005
_PERCENTILES = (50, 95, 99)
_CAUSE_TEXTS = {
    "read": "reading from storage",
    "decode": "decoding",
    "transform": "the transforms",
    "transfer": "the transfer to the device, and the work there",
    "other": "the loader, in a stage that was not timed",
}


def bottleneck_sentence(cause: str, is_from_memory: bool) -> str:
    """Names a cause of waiting as the bottleneck."""
    if cause == "read" and is_from_memory:
        return "The bottleneck is copying from the page cache."
    return f"The bottleneck is {_CAUSE_TEXTS[cause]}."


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
    text += f" {bottleneck_sentence(result.bottleneck, result.is_from_memory)}"
    costs = result.costs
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
        text += f" Expect {how} {rate_text(advice.images_per_s)}, {gain:.1f} times the rate now."
    return text


def wait_percentiles_s(result: ProfileResult) -> dict[int, float]:
    """The trainer's wait for a batch, by percentile."""
    waits_s = [wait.wait_s for wait in result.waits]
    return {percent: float(np.percentile(waits_s, percent)) for percent in _PERCENTILES}


def profile_facts(result: ProfileResult) -> dict[str, str]:
    """The rows of a profile's table of facts, by heading."""
    subject = result.subject
    waits = [f"p{percent} {duration_text(s)}" for percent, s in wait_percentiles_s(result).items()]
    stages = [f"{stage} {rate_text(rate)}" for stage, rate in result.capacity_images_per_s.items()]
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
        by_cost = sorted(result.costs.steps_s.items(), key=lambda pair: -pair[1])
        transforms = [f"{label} {duration_text(cost_s)}" for label, cost_s in by_cost]
        facts["Transforms per image"] = ", ".join(transforms)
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


def _cache_text(cache: CacheState) -> str:
    if not cache.asked:
        return "left as it was"
    return f"{cache.asked}, {'verified' if cache.verified else 'not verified'}"


def _stall_text(result: ProfileResult) -> str:
    """The share of the time that the trainer waited, and its main causes."""
    shares = {cause: seconds / result.elapsed_s for cause, seconds in result.stall_s.items()}
    causes = [f"{name} {share:.0%}" for name, share in shares.items() if share >= _MIN_LISTED_SHARE]
    total = f"{result.stall_share:.0%}"
    return f"{total} ({', '.join(causes)})" if causes else total


def profile_notes(result: ProfileResult) -> list[str]:
    """Lists the ways in which real training may differ from this profile."""
    notes = list(result.cache.notes)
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
