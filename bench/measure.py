"""Time and peak memory, in a fresh process."""

import contextlib
import math
import multiprocessing
import os
import statistics
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

Record = dict[str, Any]

# These hold OpenBLAS to slower kernels, which would handicap the peers.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def timed(run: Callable[[], Any], budget: float = 3.0, once_over: float = math.inf) -> tuple:
    """The last result, and a record of `first` and `warm` seconds and `peak` bytes.

    `warm` is the median of the calls that fit in `budget` seconds, at least one. A first call
    longer than `once_over` stands for both.
    """
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak of loading the data
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) + times[-1] < budget and len(times) < 26):
        result = None  # two results at once would inflate the peak
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        if times[0] > once_over:
            break
    warm = statistics.median(times[1:] or times)
    return result, {"first": times[0], "warm": warm, "peak": peak_memory()}


def peak_memory() -> float:
    """Peak resident bytes of this process plus its workers, data included. NaN off Linux."""
    try:
        status = [Path(f"/proc/{p.pid}/status").read_text() for p in _family(os.getpid())]
    except OSError:
        return math.nan
    return sum(1024 * int(s.split("VmHWM:")[1].split()[0]) for s in status if "VmHWM:" in s)


def isolated(task: Callable[..., Record], *args: Any, cap: float | None = None) -> Record:
    """task(*args) in a fresh process: its record, or `{"over": cap}`, or `{"error": text}`."""
    for name in HANDICAPS:
        os.environ.pop(name, None)
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")  # it finds workers killed
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sender, cloudpickle.dumps((task, args))))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(cap) else {"over": cap}
    except EOFError:
        return {"error": "the process died"}
    finally:
        for member in _family(process.pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.join()


def _serve(sender: Any, order: bytes) -> None:
    try:
        task, args = cloudpickle.loads(order)
        sender.send(task(*args))
    except Exception as error:
        traceback.print_exc()
        sender.send({"error": f"{type(error).__name__}: {error}".splitlines()[0][:80]})


def _family(pid: int) -> list[psutil.Process]:
    """A process and its workers, less resource trackers, which must outlive them to tidy up."""
    parent = psutil.Process(pid)
    workers = []
    for child in parent.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "resource_tracker" not in " ".join(child.cmdline()):
                workers.append(child)
    return [parent, *workers]
