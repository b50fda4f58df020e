"""Which of an ErrGroup's errors is the one to raise."""

from typing import Any

from ftgo._core.errors import ChanClosed, ChanFailed, ContextError
from ftgo._core.failures import Failure
from ftgo._core.places import describe_place

# The notes name this many other errors, and count the rest.
MOST_NOTES = 10
NOTE = "Another goroutine failed too: "


def origin(error: BaseException) -> BaseException:
    """The error of the goroutine that closed a channel, in place of what that did to those at the other end."""
    if isinstance(error, ChanFailed | ChanClosed) and error.__cause__ is not None:
        return error.__cause__
    return error


def distinct_errors(failures: list[Failure], context: Any, parent: Any) -> list[BaseException]:
    """Earliest first. Echoes of the context's end count only if the end came from outside, and then once."""
    cause = context and context.cause()
    from_outside = cause is not None and cause is parent.cause()
    errors: dict[int, BaseException] = {}
    for error in (origin(failure.error) for failure in failures):
        if not (cause and isinstance(error, ContextError) and error.__cause__ is cause):
            errors.setdefault(id(error), error)
        elif from_outside:
            errors.setdefault(0, error)
    return list(errors.values())


def root_cause(failures: list[Failure], context: Any, parent: Any) -> BaseException:
    """The error to raise, with the others as its notes. All of them then count as seen."""
    for failure in failures:
        failure.see()
    errors = distinct_errors(failures, context, parent) or [origin(failures[0].error)]
    # Ctrl-C or an exit in the `with` body must not turn into an error that a handler would catch.
    urgent = (each.error for each in failures if not each.number and not isinstance(each.error, Exception))
    root = next(urgent, errors[0])
    add_notes(root, errors)
    return root


def add_notes(root: BaseException, errors: list[BaseException]) -> None:
    """Notes the other errors on `root`, unless an earlier call has."""
    others = [error for error in errors if error is not root]
    notes = [NOTE + describe(error) for error in others[:MOST_NOTES]]
    if len(others) > MOST_NOTES:
        notes.append(f"{NOTE}{len(others) - MOST_NOTES} more")
    for note in notes if not set(notes) <= set(getattr(root, "__notes__", ())) else ():
        root.add_note(note)


def describe(error: BaseException) -> str:
    import traceback  # Slow to import, and seldom needed.

    text = traceback.format_exception_only(error)[0].strip()
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    return text if last is None else f"{text}, at {describe_place(last.tb_frame.f_code, last.tb_lasti)}"
