"""`python -m envkit`."""

import sys

from envkit.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
