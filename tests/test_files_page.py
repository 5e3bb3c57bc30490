"""docs/files.md lists the formats and the limits as the code has them."""

from pathlib import Path

from detpost.base.limits import LIMITS
from detpost.formats import FORMATS

LINES = (Path(__file__).parents[1] / "docs" / "files.md").read_text("utf-8").splitlines()


def test_every_format_is_listed():
    for format in FORMATS.values():
        cells = (", ".join(format.extensions), "yes" if format.writable else "no")
        assert f"| `{format.name}` | {' | '.join(cells)} | {format.description} |" in LINES


def test_every_limit_is_listed():
    for limit in LIMITS:
        assert f"| `{limit.variable}` | {limit.default} | {limit.meaning} |" in LINES
