"""`python -m regjax` is the command line."""

from regjax.cli import main

if __name__ == "__main__":
    main(prog_name="regjax")
