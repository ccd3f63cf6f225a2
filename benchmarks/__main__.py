"""`python -m benchmarks [NAME ...]` runs the named modules, or all but `engines`."""

import importlib
import logging
import pkgutil
import sys

import benchmarks


def main(names):
    logging.disable(logging.WARNING)
    known = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    known = [name for name in known if name != "timing" and not name.startswith("_")]
    if not set(names) <= set(known):
        sys.exit(f"Choose from: {' '.join(known)}")
    for name in names or [name for name in known if name != "engines"]:
        print(f"# {name}", flush=True)
        for result in importlib.import_module(f"benchmarks.{name}").run():
            print(result, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
