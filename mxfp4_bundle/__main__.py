"""The program's entry. It imports nothing until it can catch Ctrl-C."""

import sys


def start() -> None:
    try:
        from mxfp4_bundle.cli import main

        main()
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    start()
