"""Sampling the call stacks of this process and its children with py-spy."""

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
_SECONDS = 3
_SAMPLES_PER_S = 50
_MAX_LOG_CHARACTERS = 300
_ENGINE_ROOT = "Engine._run ("
_ROOTS = ("ProfileRunner.run (", "_worker_loop (", _ENGINE_ROOT)
"""How py-spy names the outermost frame of the trainer, of a DataLoader's workers, and of ours."""
_KERNEL_CALL = "Entry.__call__ ("
_ALLOW_TRACER = 0x59616D61  # prctl's PR_SET_PTRACER.
_HOW_TO_ALLOW = (
    "In Docker add --cap-add SYS_PTRACE, and in Kubernetes the SYS_PTRACE capability. On Linux "
    "kernel.yama.ptrace_scope must be 0 or 1. On macOS py-spy needs sudo."
)


def sample_stacks(work: Callable[[Callable[[], bool]], object], calls_back: bool) -> Flame:
    """Samples the stacks during `work(is_done)`, which must run the loader until `is_done()`.

    py-spy cannot unwind through a kernel. With native frames on, it drops each sample in which a
    kernel has called back into Python, so for a loader that `calls_back` they stay off.
    """
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which("py-spy", path=folders)
    if program is None:
        return Flame(note="No call stacks are shown, because py-spy is not installed.")
    has_native = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    attempts = (True, False) if has_native and not calls_back else (False,)
    for native in attempts:
        stacks, message = _record(program, native, work)
        if stacks:
            return Flame(stacks=stacks)
    return Flame(note=f"No call stacks are shown. py-spy said: {message} {_HOW_TO_ALLOW}")


def _record(
    program: str, native: bool, work: Callable[[Callable[[], bool]], object]
) -> tuple[dict[str, int], str]:
    """Runs py-spy once. Gives the counts by stack, and the end of what py-spy printed."""
    with tempfile.TemporaryDirectory() as folder:
        stacks = Path(folder, "stacks")
        log = Path(folder, "log")
        command = [program, "record", f"--pid={os.getpid()}", "--format=raw", f"--output={stacks}"]
        command += [f"--duration={_SECONDS}", f"--rate={_SAMPLES_PER_S}", "--subprocesses"]
        command.append("--nolineno")
        if native:
            command.append("--native")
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
        printed = " ".join(log.read_text(errors="replace").split())
        return _count_stacks(lines), printed[-_MAX_LOG_CHARACTERS:]


@contextlib.contextmanager
def _traceable_by(process: int) -> Iterator[None]:
    """Lets a process trace this one. By default only a parent may, and py-spy is our child."""
    allow = getattr(_LIBC, "prctl", lambda *_: None)
    allow(_ALLOW_TRACER, process, 0, 0, 0)
    try:
        yield
    finally:
        allow(_ALLOW_TRACER, 0, 0, 0, 0)


def _count_stacks(lines: list[str]) -> dict[str, int]:
    """Sums py-spy's lines of "frame;frame count" by stack, for the loader's busy threads."""
    counts: Counter[str] = Counter()
    for line in lines:
        stack, _, count = line.rpartition(" ")
        frames = _frames_of(stack)
        if not (frames and count.isdecimal() and int(count)):
            continue
        # py-spy takes a thread in a kernel for busy, also while it waits on a queue. Which C
        # function it then waits in depends on the C library, so it is told by its Python frames.
        in_python = [frame for frame in frames if ".py)" in frame]
        is_in_a_kernel = bool(in_python) and in_python[-1].startswith(_KERNEL_CALL)
        if not is_in_a_kernel:
            counts[";".join(frames)] += int(count)
    # Where the loader's threads are known, the rest (a notebook's, say) are left out.
    if any(stack.startswith(_ROOTS[1:]) for stack in counts):
        return {stack: count for stack, count in counts.items() if stack.startswith(_ROOTS)}
    return dict(counts)


def called_by_kernels(stacks: dict[str, int]) -> dict[str, int]:
    """Keeps the stacks that run under one of our kernels, from the kernel's callback down."""
    called: Counter[str] = Counter()
    for stack, count in stacks.items():
        _, is_found, rest = stack.rpartition(_KERNEL_CALL)
        if is_found:
            called[rest.partition(";")[2]] += count
    return dict(called)


def _frames_of(stack: str) -> list[str]:
    """The frames of one stack that are worth showing, outermost first."""
    frames: list[str] = []
    for frame in stack.split(";"):
        # Bare addresses would split one function into many.
        frame = re.sub(r"^0x[0-9a-f]+ ", "native code ", frame)
        is_command_line = frame.startswith(("process ", '"'))  # It may hold secrets.
        is_repeat = bool(frames) and frame == frames[-1]
        if not (is_command_line or is_repeat):
            frames.append(frame)
    # What called the profiler is not the loader's doing.
    root = next((depth for depth, frame in enumerate(frames) if frame.startswith(_ROOTS)), 0)
    return frames[root:]
