"""The one error that sbx raises, and the exit statuses that are its own."""

RUN_FAILED = 123
LIMIT_REACHED = 124
CANNOT_START = 125
REFUSED = 126
NOT_FOUND = 127


class SbxError(Exception):
    """sbx could not do what was asked: the cause, the next step, and the status to exit with.

    A line break in `fix` begins a new line of advice, so a file's name there must be made `printable`.
    """

    def __init__(self, cause: str, fix: str, status: int = CANNOT_START) -> None:
        super().__init__(cause, fix, status)
        self.cause = cause
        self.fix = fix
        self.status = status

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}"


def describe(error: Exception) -> str:
    """An error that was foreseen, as a cause that a person can read."""
    if not isinstance(error, OSError):
        return error.cause if isinstance(error, SbxError) else str(error)
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}" if isinstance(error.filename, str) else reason
