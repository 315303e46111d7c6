"""What a launch uses of `typing`, `signal`, `collections` and `functools`. A type checker sees the real ones.

Importing those, and compiling a constructor for each named tuple, would be a third of a launch.
tests/cli/test_imports.py lists what one may import.
"""

__all__ = [
    "TYPE_CHECKING",
    "Any",
    "BinaryIO",
    "Callable",
    "Container",
    "Iterable",
    "Iterator",
    "Mapping",
    "MutableMapping",
    "NamedTuple",
    "NoReturn",
    "Protocol",
    "Sequence",
    "TextIO",
    "TypeVar",
    "attrgetter",
    "cache",
    "cached_property",
    "cast",
    "defaultdict",
    "lru_cache",
    "signal",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections import defaultdict
    from collections.abc import Callable, Container, Iterable, Iterator, Mapping, MutableMapping, Sequence
    from functools import cache, cached_property, lru_cache
    from operator import attrgetter
    from typing import Any, BinaryIO, NamedTuple, NoReturn, Protocol, TextIO, TypeVar, cast
else:
    import _signal as signal  # the same functions, with plain numbers
    from _collections import _tuplegetter, defaultdict
    from _collections_abc import Callable, Container, Iterable, Iterator, Mapping, MutableMapping, Sequence
    from _functools import _lru_cache_wrapper
    from _operator import attrgetter

    Any = BinaryIO = NoReturn = Protocol = TextIO = object

    def TypeVar(name, *constraints, **options):
        return object

    def cast(kind, value):
        return value

    def lru_cache(size):
        return lambda function: _lru_cache_wrapper(function, size, False, tuple)

    cache = lru_cache(None)

    class cached_property:
        def __init__(self, function):
            self._function = function

        def __get__(self, instance, kind=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self._function.__name__, self._function(instance))

    class _Fields(tuple):
        """What `collections.namedtuple` gives each of its classes, written once."""

        __slots__ = ()

        def __new__(cls, /, *values, **named):
            if named or len(values) != len(cls._fields):
                rest, given = cls._fields[len(values) :], cls._field_defaults | named
                values += tuple([given[name] for name in rest if name in given])
                if len(values) != len(cls._fields) or named.keys() - rest:
                    raise TypeError(f"{cls.__name__} takes each of {', '.join(cls._fields)} once")
            return tuple.__new__(cls, values)

        @classmethod
        def _make(cls, values):
            made = tuple.__new__(cls, values)
            if len(made) != len(cls._fields):
                raise TypeError(f"{cls.__name__} has {len(cls._fields)} fields, not {len(made)}")
            return made

        def _replace(self, /, **changes):
            made = tuple.__new__(type(self), map(changes.pop, self._fields, self))
            if changes:
                raise ValueError(f"{type(self).__name__} has no field {', '.join(changes)}")
            return made

        __replace__ = _replace

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def __getnewargs__(self):
            return tuple(self)

        def __repr__(self):
            fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
            return f"{type(self).__name__}({fields})"

    class _MakesFields(type):
        def __new__(cls, name, bases, body):
            made = type(name, (_Fields,), body | {"__slots__": ()})
            made._fields = made.__match_args__ = tuple(made.__annotations__)
            made._field_defaults = {field: body[field] for field in made._fields if field in body}
            for index, field in enumerate(made._fields):
                setattr(made, field, _tuplegetter(index, None))
            return made

    NamedTuple = type.__new__(_MakesFields, "NamedTuple", (), {})
