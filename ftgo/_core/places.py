"""Whose code is whose, and how to name a place in it."""

import os
from types import CodeType

CORE_FOLDER = os.path.dirname(__file__) + os.sep
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
LIBRARY_FOLDER = os.path.dirname(os.__file__) + os.sep


def in_standard_library(code: CodeType) -> bool:
    path = code.co_filename
    if path.startswith(LIBRARY_FOLDER):
        return not path.startswith(("site-packages", "dist-packages"), len(LIBRARY_FOLDER))
    return path.startswith("<frozen ")


def line_of(code: CodeType, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)


def describe_place(code: CodeType | None, offset: int) -> str:
    """The place of a frame's `f_lasti`, as a traceback would give it."""
    if code is None:
        return "no Python frame"
    return f'File "{code.co_filename}", line {line_of(code, offset)}, in {code.co_name}'
