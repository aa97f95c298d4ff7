"""The `normdnn` program, and `python -m normdnn_keras`."""

import sys

from normdnn_keras.cli import main
from normdnn_keras.cli.process import tuned_for_arrays


def program() -> int:
    with tuned_for_arrays():
        return main()


if __name__ == "__main__":
    sys.exit(program())
