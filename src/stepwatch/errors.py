"""Private. Errors that a user can act on. Each message names the cause and the cure."""

from enum import IntEnum

from stepwatch.masking import masked


class ExitStatus(IntEnum):
    DONE = 0
    REGRESSION = 1
    USAGE = 2
    CANNOT_MEASURE = 3
    INCONCLUSIVE = 4
    BUG = 70
    INTERRUPTED = 130


class StepwatchError(Exception):
    status: ExitStatus

    def __str__(self) -> str:
        return masked(super().__str__())


class UsageError(StepwatchError):
    """The arguments or the config are wrong."""

    status = ExitStatus.USAGE


class NoMatchError(UsageError):
    """`--bench` selects nothing."""


class NoResultsError(UsageError):
    """Nothing has been measured yet."""


class CannotMeasureError(StepwatchError):
    """The machine, the network or the environment is in the way. No revision is to blame."""

    status = ExitStatus.CANNOT_MEASURE


class BuildError(StepwatchError):
    """One revision cannot be built or installed. That is stored as its result."""

    status = ExitStatus.CANNOT_MEASURE

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def as_problem(error: StepwatchError | OSError) -> StepwatchError:
    if isinstance(error, StepwatchError):
        return error
    where = f": {error.filename}" if error.filename else ""
    return CannotMeasureError(
        f"{error.strerror or error}{where}. Check permissions and free space."
    )
