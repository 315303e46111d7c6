"""The part of `contextlib` that a launch uses. A type checker sees the real one.

That one imports `collections` and `functools`, and the three would be a twentieth of a launch. The tests
hold each of these to what its namesake does.
"""

__all__ = ["AbstractContextManager", "ExitStack", "closing", "contextmanager", "suppress"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
else:

    class suppress:
        def __init__(self, *kinds):
            self._kinds = kinds

        def __enter__(self):
            pass

        def __exit__(self, kind, error, traceback):
            return isinstance(error, self._kinds)

    class _Generated:
        def __init__(self, generator):
            self._generator = generator

        def __enter__(self):
            return next(self._generator)

        def __exit__(self, kind, error, traceback):
            try:
                next(self._generator) if error is None else self._generator.throw(error)
            except StopIteration:
                return True
            except RuntimeError as raised:
                if isinstance(error, StopIteration) and raised.__cause__ is error:
                    return False  # that is how one leaves a generator
                raise
            raise RuntimeError("a context manager yielded twice")

    def contextmanager(function):
        return lambda *values, **named: _Generated(function(*values, **named))

    @contextmanager
    def closing(thing):
        try:
            yield thing
        finally:
            thing.close()

    class ExitStack:
        def __init__(self):
            self._exits = []

        def __enter__(self):
            return self

        def enter_context(self, manager):
            value = manager.__enter__()
            self._exits.append(manager.__exit__)
            return value

        def callback(self, function, /, *values, **named):
            def call(*exception):
                function(*values, **named)

            self._exits.append(call)

        def pop_all(self):
            other = ExitStack()
            other._exits, self._exits = self._exits, []
            return other

        def close(self):
            self.__exit__(None, None, None)

        def __exit__(self, kind, error, traceback):
            first = error
            while self._exits:
                exception = (None,) * 3 if error is None else (type(error), error, error.__traceback__)
                try:
                    if self._exits.pop()(*exception):
                        error = None
                except BaseException as raised:  # the rest must be left all the same
                    error = raised
            if error is not None and error is not first:
                raise error
            return error is None
