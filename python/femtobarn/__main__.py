"""`python -m femtobarn` is the `femtobarn` command."""

import sys

from femtobarn.cli import run_program

sys.exit(run_program())
