"""What detpost raises."""

from detpost.base.errors import (
    ConfigError,
    DetpostError,
    DetpostWarning,
    DeviceError,
    DeviceMemoryError,
    InputError,
)

__all__ = [
    "ConfigError",
    "DetpostError",
    "DetpostWarning",
    "DeviceError",
    "DeviceMemoryError",
    "InputError",
]
