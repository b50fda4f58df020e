"""Sleeping, timers and tickers. A duration is seconds or a `timedelta`; a negative one counts as 0."""

from ftgo._core.timers import Ticker, Timer, after, after_func, now, sleep

__all__ = ["Ticker", "Timer", "after", "after_func", "now", "sleep"]
