"""`python -m tilecost` runs the command line."""

from tilecost.cli import main

main()
