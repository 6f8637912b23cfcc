"""`python -m gekernel_core` is the `gekernel` command."""

from gekernel_core.cli import main

if __name__ == "__main__":
    main()
