"""The program's entry. It imports nothing until it can catch Ctrl-C."""

import gc
import sys


def start() -> None:
    gc.set_threshold(50_000)  # imports and templates make many objects and little garbage
    try:
        from mxfp4_bundle.cli import main

        main()
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    start()
