"""What detpost raises. A message names the array or key, what was found, and how to fix it."""

import warnings


class DetpostError(Exception):
    """A mistake or fault that one sentence explains. The command line prints it and exits."""

    exit_status = 1


class InputError(DetpostError, ValueError):
    """An array or file that cannot be used."""


class ConfigError(DetpostError, ValueError):
    """An option, flag or config that cannot be used."""

    exit_status = 2


class DeviceError(DetpostError, RuntimeError):
    """The GPU is absent or has failed."""


class DeviceMemoryError(DeviceError):
    """The GPU is out of memory. The same call may succeed on a smaller batch."""


class DetpostWarning(UserWarning):
    """The call succeeds, but its input is probably not what was meant."""

    source: str | None = None
    """The input that it is about. Kept beside the message, so that repeats can be recognised."""


def warn(message: str, source: str | None = None) -> None:
    warning = DetpostWarning(message)
    warning.source = source
    warnings.warn(warning, stacklevel=3)
