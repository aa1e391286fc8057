"""A profile's timeline in the trace format that Perfetto and Chrome open."""

from typing import Any

from workbench.results.profile import ProfileResult
from workbench.views.profile_plots import thread_order


def chrome_trace(result: ProfileResult) -> dict[str, Any]:
    """Makes the trace's JSON: an "M" event names a thread, and an "X" event is a span in µs."""
    threads = thread_order({span.thread for span in result.spans})
    origin_s = min((span.start_s for span in result.spans), default=0)
    names = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": n, "args": {"name": name}}
        for n, name in enumerate(threads, 1)
    ]
    spans = [
        {
            "ph": "X",
            "name": span.stage,
            "pid": 1,
            "tid": threads.index(span.thread) + 1,
            "ts": round((span.start_s - origin_s) * 1e6),
            "dur": round((span.end_s - span.start_s) * 1e6),
            "args": {"batch": span.batch},
        }
        for span in result.spans
    ]
    return {"traceEvents": [*names, *spans], "displayTimeUnit": "ms"}
