"""From files and tables to typed Arrow batches.

`resolve` lists the sources, `plan` cuts each into pieces, and workers `read` the pieces.
"""

from normdnn_keras.pipelines.readers.base import Piece, Rejected
from normdnn_keras.pipelines.readers.blocks import Block
from normdnn_keras.pipelines.readers.reading import plan, read
from normdnn_keras.pipelines.readers.sources import Source, resolve

__all__ = ["Block", "Piece", "Rejected", "Source", "plan", "read", "resolve"]
