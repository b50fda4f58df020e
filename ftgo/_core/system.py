"""What the runtime asks the operating system."""

import os


def is_runnable(native_id: int) -> bool:
    """Whether the OS shows a thread of this process as using, or queued for, a core. Without /proc, False."""
    try:
        descriptor = os.open(f"/proc/self/task/{native_id}/stat", os.O_RDONLY)
        try:
            # The state follows the thread's name, which is in brackets and may hold anything.
            return os.read(descriptor, 64).rpartition(b") ")[2].startswith(b"R")
        finally:
            os.close(descriptor)
    except OSError:
        return False
