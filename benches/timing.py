"""How everything here is timed and printed."""

import gc
import time


def best_time(work, budget=2.0, least=3):
    """The fastest of the runs that fit in `budget` seconds. Freeing the result is not timed."""
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < 2000):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
        if times[-1] > 0.05:
            gc.collect()
    return min(times)


def batches(records, size):
    return [records[start : start + size] for start in range(0, len(records), size)]


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
