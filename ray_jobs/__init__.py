"""One script for each job; cli.py gathers them into the command."""
