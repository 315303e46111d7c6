"""A mapping from paths, kept a directory at a time so that an unchanged directory costs almost nothing."""

from sandbox.host.lean import Iterator, MutableMapping, TypeVar
from sandbox.host.lean_json import compact

V = TypeVar("V")


class ByDirectory(MutableMapping[str, V]):
    """Its values are strings or flat tuples. A directory's table stays JSON until somebody looks into it."""

    def __init__(self, tables: dict[str, dict[str, V] | str] | None = None) -> None:
        self._tables = tables or {}

    def table(self, directory: str) -> dict[str, V]:
        """By name. `directory` has no slash at its end, so the root is the empty string."""
        table = self._tables.get(directory, {})
        if not isinstance(table, str):
            return table
        from json import loads  # only a snapshot's tables are text, and it has imported this

        parsed = {name: tuple(it) if isinstance(it, list) else it for name, it in loads(table).items()}
        self._tables[directory] = parsed  # type: ignore[assignment]
        return self.table(directory)

    def put(self, directory: str, table: dict[str, V]) -> None:
        self._tables[directory] = table

    def take(self, directory: str, other: "ByDirectory[V]") -> None:
        table = other._tables.get(directory, {})
        self._tables[directory] = table if isinstance(table, str) else dict(table)

    def copy(self) -> "ByDirectory[V]":
        copy = ByDirectory[V]()
        for directory in self._tables:
            copy.take(directory, self)
        return copy

    def packed(self) -> dict[str, str]:
        """What the constructor takes back."""
        return {key: it if isinstance(it, str) else compact(it) for key, it in self._tables.items() if it}

    def differences(self, other: "ByDirectory[V]") -> set[str]:
        """The paths that only one of the two has, or that they give different values."""
        return {
            f"{directory}/{name}"
            for directory in self._tables.keys() | other._tables.keys()
            if self._tables.get(directory) != other._tables.get(directory)
            for name, _ in self.table(directory).items() ^ other.table(directory).items()
        }

    def __getitem__(self, path: str) -> V:
        directory, _, name = path.rpartition("/")
        return self.table(directory)[name]

    def __setitem__(self, path: str, value: V) -> None:
        directory, _, name = path.rpartition("/")
        self._tables.setdefault(directory, {})
        self.table(directory)[name] = value

    def __delitem__(self, path: str) -> None:
        directory, _, name = path.rpartition("/")
        del self.table(directory)[name]

    def __iter__(self) -> Iterator[str]:
        return (f"{directory}/{name}" for directory in self._tables for name in self.table(directory))

    def __len__(self) -> int:
        return sum(len(self.table(directory)) for directory in self._tables)
