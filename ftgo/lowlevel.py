"""For writing new primitives: a futex on the integers of `ftgo.atomic`.

Write the primitive as plain blocking Python. It then waits lightly in goroutines, and works from any thread.
"""

from ftgo._core.census import processor_index
from ftgo._core.parking_lot import park, unpark, unpark_all

__all__ = ["park", "processor_index", "unpark", "unpark_all"]
