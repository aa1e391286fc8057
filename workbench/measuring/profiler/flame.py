"""Sampling this process's call stacks with py-spy."""

import contextlib
import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from workbench.results.profile import Flame

_LIBC = ctypes.CDLL(None)
_SECONDS, _SAMPLES_PER_S = 3, 50
_ROOTS = ("ProfileRunner.run (", "Engine._run (", "_worker_loop (")
_ALLOW_TRACER = 0x59616D61  # prctl's PR_SET_PTRACER.
_HOW_TO_ALLOW = (
    "In Docker add --cap-add SYS_PTRACE, and in Kubernetes the SYS_PTRACE capability. On Linux "
    "kernel.yama.ptrace_scope must be 0 or 1. On macOS py-spy needs sudo."
)


def record_flame(work: Callable[[Callable[[], bool]], object], calls_back: bool) -> Flame:
    """Calls `work(is_done)`, which must keep the loader running until `is_done()`.

    py-spy cannot unwind through a kernel. With native frames on, it drops each sample in which a
    kernel has called back into Python, so for a loader that `calls_back` they stay off.
    """
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which("py-spy", path=folders)
    if program is None:
        return Flame(note="There is no flame graph, because py-spy is not installed.")
    has_native = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    for native in (True, False) if has_native and not calls_back else (False,):
        stacks, message = _record(program, native, work)
        if stacks:
            return Flame(stacks=stacks, note="" if native else "Native frames are not shown.")
    return Flame(note=f"There is no flame graph. py-spy said: {message} {_HOW_TO_ALLOW}")


def _record(
    program: str, native: bool, work: Callable[[Callable[[], bool]], object]
) -> tuple[dict[str, int], str]:
    with tempfile.TemporaryDirectory() as folder:
        stacks, log = Path(folder, "stacks"), Path(folder, "log")
        command = [program, "record", f"--pid={os.getpid()}", "--format=raw", f"--output={stacks}"]
        command += [f"--duration={_SECONDS}", f"--rate={_SAMPLES_PER_S}", "--subprocesses"]
        command += ["--nolineno", *["--native"] * native]
        # The shell waits for a line, so that permission is given before py-spy attaches.
        gated = ["sh", "-c", 'read -r _ && exec "$@"', "sh", *command]
        with (
            log.open("wb") as output,
            subprocess.Popen(gated, stdin=subprocess.PIPE, stdout=output, stderr=output) as spy,
            _traceable_by(spy.pid),
        ):
            assert spy.stdin
            spy.stdin.write(b"\n")
            spy.stdin.close()
            try:
                work(lambda: spy.poll() is not None)
            except BaseException:
                spy.terminate()
                raise
            spy.wait()
        lines = stacks.read_text(errors="replace").splitlines() if stacks.exists() else []
        return _counted(lines), " ".join(log.read_text(errors="replace").split())[-300:]


@contextlib.contextmanager
def _traceable_by(process: int) -> Iterator[None]:
    """By default most distributions let only a parent trace, and py-spy is our child."""
    allow = getattr(_LIBC, "prctl", lambda *_: None)
    allow(_ALLOW_TRACER, process, 0, 0, 0)
    try:
        yield
    finally:
        allow(_ALLOW_TRACER, 0, 0, 0, 0)


def _counted(lines: list[str]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for line in lines:
        stack, _, count = line.rpartition(" ")
        frames: list[str] = []
        for frame in stack.split(";"):
            # Command lines may hold secrets, and bare addresses would split one function in many.
            frame = re.sub(r"^0x[0-9a-f]+ ", "native code ", frame)
            if not frame.startswith(("process ", '"')) and [frame] != frames[-1:]:
                frames.append(frame)
        # What called the profiler is not the loader's doing.
        frames = frames[next((n for n, f in enumerate(frames) if f.startswith(_ROOTS)), 0) :]
        # py-spy takes a thread in a kernel for busy, also while it waits on a queue.
        is_waiting = bool(frames) and frames[-1].startswith("read (libc") and "loaders/" in stack
        if frames and not is_waiting and count.isdecimal() and int(count):
            counts[";".join(frames)] += int(count)
    # Where the loader's threads are known, the rest (a notebook's, say) are left out.
    is_known = any(stack.startswith(_ROOTS[1:]) for stack in counts)
    return {stack: n for stack, n in counts.items() if stack.startswith(_ROOTS) or not is_known}
