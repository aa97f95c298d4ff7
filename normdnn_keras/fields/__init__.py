"""The schema: the fields that a model reads, their tables, and the tasks that it learns."""

from normdnn_keras.fields.field import Field
from normdnn_keras.fields.schema import MATRICES, Schema
from normdnn_keras.fields.task import FIRST_OUTPUT, Task

__all__ = ["FIRST_OUTPUT", "MATRICES", "Field", "Schema", "Task"]
