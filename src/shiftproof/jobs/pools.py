"""Where jobs run: in processes on this machine, or on a Dask cluster."""

import multiprocessing
import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol

import loky
import torch

from shiftproof.core.allocator import keep_freed_memory
from shiftproof.core.errors import InputError
from shiftproof.core.extras import import_extra
from shiftproof.core.settings import check_whole
from shiftproof.training.hardware import choose_device

Job = Callable[[str | None], Any]
"""It is given its worker's device, or None where the worker is to choose."""

# Seeds, the working folder and the warning filters belong to a worker's whole process.
_ONE_AT_A_TIME = threading.Lock()

_TRIES = 3
_SECONDS_TO_CONNECT = 30
# loky would take a worker's data and networks for a leak, and start it again with a warning.
_NO_LEAK_CHECK = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60)}


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def devices(self) -> int:
        """Workers that share one device are no faster together than one alone."""

    def finished(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's position and result, as it ends; None if it kept killing workers."""


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_whole("workers", self.workers, 1)
        if self.workers and self.scheduler:
            raise InputError("A Dask cluster has its own workers. Drop --workers or --scheduler.")

    def open_pool(self, device: str | None) -> AbstractContextManager[Pool | None]:
        if self.scheduler is not None:
            return dask_pool(self.scheduler)
        if self.workers is not None and self.workers > 1:
            return local_pool(self.workers, choose_device(device))
        return nullcontext()


@contextmanager
def working_in(directory: Path) -> Iterator[None]:
    """A job has its worker to itself, in the command's folder if the worker sees that."""
    with _ONE_AT_A_TIME, chdir(directory) if directory.is_dir() else nullcontext():
        yield


class _Process:
    """One worker, with one device. It is started again if it dies."""

    def __init__(self, device: str, threads: int) -> None:
        self.device, self._threads = device, threads
        self._is_stopped, self._restarting = False, threading.Lock()
        self._lifeline = multiprocessing.Pipe(duplex=False)
        self._executor = self._start()

    def run(self, job: Job) -> Any:
        for _ in range(_TRIES):
            try:
                return self._executor.submit(job, self.device).result()
            except loky.BrokenProcessPool:
                with self._restarting:
                    if self._is_stopped:
                        break
                    self._executor = self._start()
        return None

    def stop(self) -> None:
        with self._restarting:
            self._is_stopped = True
        self._executor.shutdown(kill_workers=True)

    def _start(self) -> Any:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self._threads))
        return loky.ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=self._lifeline[:1], env=threads | _NO_LEAK_CHECK
        )


def _start_worker(lifeline: Connection) -> None:
    """A worker must not outlive a killed command, whose end of the pipe any system closes."""
    keep_freed_memory()

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _LocalPool:
    def __init__(self, processes: Sequence[_Process], threads: ThreadPoolExecutor) -> None:
        self.size, self._threads = len(processes), threads
        self.devices = len({process.device for process in processes})
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        for process in processes:
            self._idle.put(process)

    def finished(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        futures = {self._threads.submit(self._run, job): index for index, job in enumerate(jobs)}
        return ((futures[future], future.result()) for future in as_completed(futures))

    def _run(self, job: Job) -> Any:
        process = self._idle.get()
        try:
            return process.run(job)
        finally:
            self._idle.put(process)


@contextmanager
def local_pool(workers: int, device: torch.device) -> Iterator[Pool]:
    """Workers take the GPUs in turn, unless `device` names one, and share the CPU's threads."""
    names = [str(device)]
    if device == torch.device("cuda"):
        names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    each = max(1, torch.get_num_threads() // workers)
    processes = [_Process(names[index % len(names)], each) for index in range(workers)]
    threads = ThreadPoolExecutor(workers)
    try:
        yield _LocalPool(processes, threads)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for process in processes:
            process.stop()


class _DaskPool:
    def __init__(self, dask: Any, client: Any) -> None:
        self._dask, self._client = dask, client

    @property
    def size(self) -> int:
        return len(self._client.nthreads())

    @property
    def devices(self) -> int:
        return max(1, self.size)

    def finished(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        blamed = []
        for index, outcome in self._together(dict(enumerate(jobs))):
            if outcome is None:
                blamed.append(index)
            else:
                yield index, outcome
        # Dask also blames a death on the jobs that only waited at that worker.
        for index in blamed:
            yield from self._together({index: jobs[index]}) if len(blamed) > 1 else [(index, None)]

    def _together(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Any]]:
        futures = {
            self._client.submit(job, None, pure=False, priority=-index): index
            for index, job in jobs.items()
        }
        for future in self._dask.as_completed(futures, loop=self._client.loop):
            try:
                yield futures[future], future.result()
            except self._dask.KilledWorker:
                yield futures[future], None


@contextmanager
def dask_pool(address: str) -> Iterator[Pool]:
    """`address` may also be the scheduler's file."""
    dask = import_extra("distributed", "dask", "--scheduler")
    where = {"scheduler_file" if os.path.isfile(address) else "address": address}  # noqa: PTH113
    try:
        client = dask.Client(**where, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, AssertionError) as error:
        cause = str(error) or "the file holds no address"
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there ({cause}). Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from error
    with client:
        yield _DaskPool(dask, client)
