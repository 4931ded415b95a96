"""Times contenders in turn, and prints how they compare."""

import json
import math
import statistics
import time

import psutil

results = []


def settle():
    """Waits for a quiet machine, so that no contender pays for what the one before left running."""
    deadline = time.monotonic() + 60
    while psutil.cpu_percent(0.25) > 15 and time.monotonic() < deadline:
        pass


def compare(work, contenders, rounds, before=settle):
    """`before` is not timed. The first round only warms up."""
    times = {name: [] for name, contender in contenders.items() if contender}
    for _ in range(rounds + 1):
        for name, seconds in times.items():
            before()
            started = time.perf_counter()
            contenders[name]()
            seconds.append(time.perf_counter() - started)
    report(work, {name: seconds[1:] for name, seconds in times.items()})
    for name in contenders.keys() - times.keys():
        print(f"  {name:44} not installed")


def report(work, times):
    """Each ratio is to the first contender's median."""
    print(f"\n{work:46} {'median ms':>10} {'p95 ms':>10} {'ratio':>8} {'runs':>5}")
    first = statistics.median(next(iter(times.values())))
    for name, seconds in times.items():
        median = statistics.median(seconds)
        p95 = sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
        print(
            f"  {name:44} {median * 1000:10.2f} {p95 * 1000:10.2f}",
            f"{median / first:8.2f} {len(seconds):5}",
            flush=True,
        )
        results.append({"work": work, "name": name, "medianMs": median * 1000, "p95Ms": p95 * 1000})


def note(what, value):
    print(f"  {what:44} {value}", flush=True)


def save(file):
    file.write_text(json.dumps(results, indent=1))
