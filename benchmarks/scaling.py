"""Whether our cost grows faster than the work: `python -m benchmarks.scaling`."""

import functools
import statistics

from benchmarks.timing import interleave, run_parts, timed, timing_kernel

SIZES = (500, 5000, 50_000)
TRACED = "%%memtrace\n"


def medians(rounds, plain, loaded, code, undo="pass"):
    """Seconds for the cell: without us, recorded quietly, and traced."""

    def measure(kernel, cell):
        kernel.do(undo)
        return timed(kernel, cell)

    cells = {"plain": (plain, code), "quiet": (loaded, code), "traced": (loaded, TRACED + code)}
    times = interleave(rounds, {n: functools.partial(measure, *cell) for n, cell in cells.items()})
    return [statistics.median(seconds) for seconds in times.values()]


def statements(rounds):
    for count in SIZES:
        code = "\n".join([f"x = '{'a' * 195}'"] * count)
        with timing_kernel(load=False) as plain, timing_kernel() as loaded:
            base, *ours = medians(max(1, min(rounds, 25_000 // count)), plain, loaded, code)
        added = [f"{s / base:.2f} times, +{(s - base) / count * 1e6:.0f} µs each" for s in ours]
        print(f"{count:,} statements: plain {base:.2f} s; quiet {added[0]}; traced {added[1]}")


def variables(rounds):
    for count in SIZES:
        setup = f"globals().update({{f'v{{n}}': list(range(20)) for n in range({count})}})"
        with timing_kernel(setup, load=False) as plain, timing_kernel(setup) as loaded:
            for name, code in (("a small cell", "big = []"), ("40 MB", "big = b'x' * 40_000_000")):
                base, *ours = medians(rounds, plain, loaded, code, undo="big = None")
                added = [f"{(seconds - base) * 1000:+.1f} ms" for seconds in ours]
                print(f"{count:,} variables, {name}: quiet {added[0]}; traced {added[1]}")


if __name__ == "__main__":
    run_parts(__doc__, statements, variables)
