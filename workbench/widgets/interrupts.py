"""Letting the notebook's interrupt button stop work that runs in the background."""

import sys
import threading
from collections.abc import Callable


def on_idle_interrupt(callback: Callable[[], None]) -> None:
    """Has the kernel call `callback` if it is interrupted while no cell runs. Call it in a cell.

    The kernel gives SIGINT to each cell, and afterwards restores the handler that it had saved,
    which ignores it. So setting a handler here would not outlast the cell, but replacing the saved
    one does.
    """
    kernel = getattr(sys.modules["IPython"].get_ipython(), "kernel", None)
    if kernel and threading.current_thread() is threading.main_thread():
        kernel.saved_sigint_handler = lambda *_: callback()
