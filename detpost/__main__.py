"""`python -m detpost` is the `detpost` command."""

from detpost.cli import main

if __name__ == "__main__":
    main(prog_name="detpost")
