"""Locks and other ways to coordinate. All of them wait lightly in goroutines, and work from any thread."""

from ftgo._core.groups import ErrGroup, WaitGroup
from ftgo._core.locks import Mutex, ReentrantMutex, RWMutex, Semaphore, SpinLock
from ftgo.sync._cond import Cond
from ftgo.sync._file_lock import FileLock
from ftgo.sync._map import Map
from ftgo.sync._once import Once, SingleFlight
from ftgo.sync._pool import Pool

__all__ = [
    "Cond",
    "ErrGroup",
    "FileLock",
    "Map",
    "Mutex",
    "Once",
    "Pool",
    "RWMutex",
    "ReentrantMutex",
    "Semaphore",
    "SingleFlight",
    "SpinLock",
    "WaitGroup",
]
