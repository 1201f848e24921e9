"""`python -m distenc`, which is the same as the command `distenc`."""

from distenc.cli import main

if __name__ == "__main__":
    main()
