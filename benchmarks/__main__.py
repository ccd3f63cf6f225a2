"""`python -m benchmarks [--runs N] [NAME ...]` runs the named modules, or all the light ones."""

import argparse
import importlib
import logging
import pkgutil
import statistics

import benchmarks

# These need the environment of `make test-engines`.
HEAVY = ("engines", "peers")


def main():
    logging.disable(logging.WARNING)
    known = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    known = [name for name in known if name != "timing" and not name.startswith("_")]
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=" ".join(known))
    parser.add_argument("--runs", type=int, default=1, help="Gives the median and the range.")
    options = parser.parse_args()
    if not set(options.names) <= set(known):
        parser.error(f"choose from: {' '.join(known)}")
    for name in options.names or [name for name in known if name not in HEAVY]:
        print(f"# {name}", flush=True)
        module = importlib.import_module(f"benchmarks.{name}")
        for results in zip(*([*module.run()] for _ in range(options.runs)), strict=True):
            ratios = [result.ratio for result in results]
            median = results[ratios.index(statistics.median_low(ratios))]
            spread = f"  range {min(ratios):.2f} to {max(ratios):.2f}" * (options.runs > 1)
            print(f"{median}{spread}", flush=True)


if __name__ == "__main__":
    main()
