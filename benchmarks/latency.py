"""How a series of delays becomes one figure. go/latency does the same."""

from math import ceil


def slow_ms(seconds: list[float]) -> float:
    """The 99th percentile by nearest rank, in milliseconds."""
    return 1e3 * sorted(seconds)[ceil(0.99 * len(seconds)) - 1]
