"""What all charts share. They are drawn without a display, and without pyplot's global state."""

from pathlib import Path

from matplotlib.figure import Figure

from detpost.base.errors import ConfigError
from detpost.base.files import atomic_output

CHART_FORMATS = ("png", "jpg", "jpeg", "svg", "pdf")


def chart_format(path: str | Path) -> str:
    ending = Path(path).suffix[1:].lower()
    if ending not in CHART_FORMATS:
        raise ConfigError(f"{path}: a chart's name must end in .{', .'.join(CHART_FORMATS)}.")
    return ending


def save_chart(figure: Figure, path: str | Path) -> None:
    with atomic_output(path) as stream:
        figure.savefig(stream, format=chart_format(path), dpi=120)


def literal(text: str) -> str:
    """Text that matplotlib shows as it is: it would read $...$ as a formula."""
    return text.replace("$", r"\$")
