"""Progress bars that suit where they are shown: a terminal, a notebook or a log."""

import math
import sys
from typing import Any

from tqdm import tqdm

_NOTEBOOK_INTERVAL_S = 2
"""A notebook that is run by a program keeps every state of a bar."""
_LOG_INTERVAL_S = 30


def progress_bar(*arguments: Any, **options: Any) -> Any:
    """Makes a tqdm bar. A log gets a line at the start, at the end, and seldom between."""
    if "ipykernel" in type(sys.stderr).__module__:
        options["mininterval"] = _NOTEBOOK_INTERVAL_S
    elif not (sys.stderr and sys.stderr.isatty()):
        options |= {"mininterval": _LOG_INTERVAL_S, "maxinterval": math.inf}
        options |= {"file": _Lines(), "ncols": 0}
    return tqdm(*arguments, **options)


class _Lines:
    """Prints each state of a bar on a line of its own."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
