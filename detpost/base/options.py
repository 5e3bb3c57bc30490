"""Typed options. A stage declares each once; its checks, flags and reference page follow."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np

from detpost.base.errors import ConfigError

REQUIRED: Any = ...
"""The default of an option that must be given."""


class Kind:
    """The values that an option accepts. `str(kind)` completes "must be ..."."""

    @property
    def hint(self) -> str:
        """As a type annotation."""
        return {Flag: "bool", Number: "float", Integer: "int", Text: "str"}.get(type(self), "Any")

    def convert(self, value: Any) -> Any:
        """The value in its plain Python form. Raises ValueError or TypeError if it is not one."""
        raise NotImplementedError


class Flag(Kind):
    def __str__(self) -> str:
        return "true or false"

    def convert(self, value: Any) -> bool:
        if not isinstance(value, (bool, np.bool_)):
            raise TypeError
        return bool(value)


class Number(Kind):
    """A number in [low, high]; `above` and `below` exclude the ends."""

    def __init__(
        self,
        low: float = -math.inf,
        high: float = math.inf,
        *,
        above: bool = False,
        below: bool = False,
    ) -> None:
        self.low, self.high, self.above, self.below = low, high, above, below

    def __str__(self) -> str:
        limits = []
        if self.low > -math.inf:
            limits.append(f"{'above' if self.above else 'at least'} {self.low:g}")
        if self.high < math.inf:
            limits.append(f"{'below' if self.below else 'at most'} {self.high:g}")
        return f"a number ({' and '.join(limits)})" if limits else "a number"

    def convert(self, value: Any) -> float:
        if type(value) is float and self.low < value < self.high:
            return value
        number = float(_scalar(value, Real))
        excluded = (self.above and number == self.low) or (self.below and number == self.high)
        if excluded or not self.low <= number <= self.high:
            raise ValueError
        return number


class Integer(Kind):
    """A whole number that fits int64."""

    def __init__(self, low: int = -(2**63)) -> None:
        self.low = low

    def __str__(self) -> str:
        return "a whole number" + (f" (at least {self.low})" if self.low > -(2**63) else "")

    def convert(self, value: Any) -> int:
        number = value if type(value) is int else int(_scalar(value, Integral))
        if not self.low <= number < 2**63:
            raise ValueError
        return number


def _scalar(value: Any, kind: type) -> Any:
    """A number of this kind, which may come as an array or tensor without axes."""
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(number, bool) or not isinstance(number, kind):
        raise TypeError
    return number


class Text(Kind):
    def __str__(self) -> str:
        return "text"

    def convert(self, value: Any) -> str:
        if not isinstance(value, str):
            raise TypeError
        return value


class Choice(Kind):
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def __str__(self) -> str:
        return "one of " + ", ".join(self.choices)

    @property
    def hint(self) -> str:
        return f"Literal{list(self.choices)}"

    def convert(self, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in self.choices:
            raise ValueError
        return value.lower()


class ListOf(Kind):
    """A list, held as a tuple. `lengths` are those allowed; none allows any."""

    def __init__(self, item: Kind, *lengths: int) -> None:
        self.item, self.lengths = item, lengths

    def __str__(self) -> str:
        count = f" of {' or '.join(map(str, self.lengths))}" if self.lengths else ""
        return f"a list{count}, each {self.item}"

    @property
    def hint(self) -> str:
        return f"Sequence[{self.item.hint}] | ArrayLike"

    def convert(self, value: Any) -> tuple[Any, ...]:
        items = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(items, list | tuple) or len(items) not in (self.lengths or [len(items)]):
            raise TypeError
        return tuple(self.item.convert(item) for item in items)


class MapOf(Kind):
    def __init__(self, key: Kind, item: Kind) -> None:
        self.key, self.item = key, item

    def __str__(self) -> str:
        return f"a mapping from {self.key} to {self.item}"

    @property
    def hint(self) -> str:
        return (
            f"Mapping[{'Any' if isinstance(self.key, Either) else self.key.hint}, {self.item.hint}]"
        )

    def convert(self, value: Any) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            raise TypeError
        return {self.key.convert(key): self.item.convert(item) for key, item in value.items()}


class Either(Kind):
    def __init__(self, *kinds: Kind) -> None:
        self.kinds = kinds

    def __str__(self) -> str:
        return ", or ".join(map(str, self.kinds))

    @property
    def hint(self) -> str:
        return " | ".join(kind.hint for kind in self.kinds)

    def convert(self, value: Any) -> Any:
        for kind in self.kinds:
            try:
                return kind.convert(value)
            except (TypeError, ValueError):
                continue
        raise ValueError


class Option(NamedTuple):
    default: Any
    kind: Kind
    help: str
    nullable: bool

    @property
    def accepts(self) -> str:
        return f"{self.kind}, or null" if self.nullable else str(self.kind)

    @property
    def hint(self) -> str:
        return self.kind.hint + " | None" * self.nullable


def option(default: Any, kind: Kind, help: str, *, nullable: bool = False) -> Any:
    """Declare an option in the body of an `Options` class. A default of None allows None."""
    return Option(default, kind, help, nullable or default is None)


def suggest(word: object, valid: Iterable[str]) -> str:
    """A sentence that names the valid word nearest to a wrong one, or else lists them."""
    from difflib import get_close_matches

    words = sorted(valid)
    typed = str(word).lower()
    completions = [each for each in words if len(typed) > 2 and each.startswith(typed)]
    nearest = sorted(completions, key=len) or get_close_matches(typed, words, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Valid: {', '.join(words)}."


class OptionError(ConfigError):
    """A mistake in one option. `key` is its name as given, so that a config can find the line."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


_Options = TypeVar("_Options", bound="Options")
_PLAIN = frozenset((bool, int, float, str, type(None)))


@lru_cache(maxsize=256)
def _shared(kind: Any, options: tuple[tuple[str, Any], ...], _types: tuple[type, ...]) -> Any:
    return kind(**dict(options))


class Options:
    """Checked options as attributes. Defaults live on the class, so only given ones cost time."""

    name: ClassVar[str]
    options: ClassVar[dict[str, Option]] = {}
    aliases: ClassVar[Mapping[str, str]] = {}
    """Other accepted names, each with the option that it stands for."""
    _required: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        own = {key: value for key, value in vars(cls).items() if isinstance(value, Option)}
        cls.options = {}
        for base in reversed(cls.__mro__[1:]):
            cls.options.update(getattr(base, "options", {}))
        cls.options.update(own)
        cls._required = tuple(k for k, o in cls.options.items() if o.default is REQUIRED)
        for key, declared in own.items():
            setattr(cls, key, declared.default)

    def __init__(self, /, **given: Any) -> None:
        values, options = self.__dict__, self.options
        for key, value in given.items():
            name = key if key in options else self._main_name(key, given)
            _, kind, _, nullable = options[name]
            try:
                values[name] = None if value is None and nullable else kind.convert(value)
            except (TypeError, ValueError, OverflowError):
                problem = f"{key} must be {options[name].accepts}; got {value!r}."
                raise self.config_error(key, problem) from None
        for name in self._required:
            if name not in values:
                raise self.config_error(name, f"{name} is required: {self.options[name].accepts}.")
        self.check()

    def __repr__(self) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in self.given.items())
        return f"{type(self).__name__}({given})"

    @property
    def given(self) -> dict[str, Any]:
        """The options that were set, under their main names."""
        return {key: value for key, value in vars(self).items() if key in self.options}

    @cached_property
    def key(self) -> tuple[type, str]:
        """Equal for instances that behave alike."""
        return type(self), repr(vars(self))

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("key", None)
        super().__setattr__(name, value)

    @classmethod
    def shared(cls: type[_Options], options: Mapping[str, Any]) -> _Options:
        """An instance that is not to be changed, since calls with these options may share it."""
        kinds = tuple(map(type, options.values()))
        if not _PLAIN.issuperset(kinds):
            return cls(**options)
        instance: _Options = _shared(cast(Hashable, cls), tuple(options.items()), kinds)
        return instance

    def check(self) -> None:
        """Refuse combinations of options that are each valid alone."""

    def _main_name(self, alias: str, given: Mapping[str, Any]) -> str:
        name = self.aliases.get(alias)
        if name is None:
            hint = suggest(alias, [*self.options, *self.aliases])
            raise self.config_error(alias, f"unknown option '{alias}'. {hint}")
        if name in given:
            later = max(name, alias, key=list(given).index)
            raise self.config_error(later, f"'{name}' is given twice, under two names. Keep one.")
        return name

    def config_error(self, key: str, problem: str) -> OptionError:
        return OptionError(f"{self.name}: {problem}", key)
