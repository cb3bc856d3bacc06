"""`python -m tigon`, which is also how `torchrun` starts it."""

from tigon.cli.main import main

if __name__ == "__main__":
    main()
