"""`python -m hierfeat` is the `hierfeat` command."""

import sys

from hierfeat.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
