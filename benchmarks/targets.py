"""The kinds of target that several suites set."""

from collections.abc import Iterator

from benchmarks.model import ALL_CORES, Figure, Target, Workload


def faster(workload: str, peer: str, factor: float) -> Target:
    return Target(
        f"{workload}, speed against {peer}", Figure(workload, (peer,)), "at least", factor, Figure(workload)
    )


def within(
    workload: str, name: str, peers: tuple[str, ...], factor: float, threads: int = ALL_CORES
) -> Target:
    ours = Figure(workload, threads=threads)
    return Target(f"{workload}, time against {name}", ours, "at most", factor, ours._replace(runtimes=peers))


def throughput_targets(workloads: tuple[Workload, ...]) -> Iterator[Target]:
    """What is asked of every workload that is timed per operation beside the peers."""
    for workload in workloads:
        name, peers = workload.name, workload.python_peers
        near_go = within(name, "Go", ("go",), 1.25) if "go" in workload.runtimes else None
        yield within(name, "the fastest Python peer", peers, 0.5)._replace(or_else=near_go)
        yield within(name, "the fastest Python peer, on one thread", peers, 1, threads=1)
        one, two = Figure(name, threads=1), Figure(name, threads=2)
        yield Target(f"{name}, time on two Ps against one", two, "at most", 1.3, one)
