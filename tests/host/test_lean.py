"""The cheap stand-ins give what the standard library's own do."""

import contextlib
import copy
import fnmatch
import itertools
import json
import pickle
import signal
import typing

import pytest

from sandbox.host import lean, lean_contextlib, lean_json
from sandbox.policy.patterns import name_matches


class Lean(lean.NamedTuple):
    name: str
    index: int = 1
    rest: tuple = ()


class Real(typing.NamedTuple):
    name: str
    index: int = 1
    rest: tuple = ()


@pytest.mark.parametrize("kind", [Lean, Real])
def test_a_named_tuple(kind):
    one = kind("a", rest=(2,))
    assert one == ("a", 1, (2,)) == kind(rest=(2,), name="a") == kind._make(["a", 1, (2,)])
    assert (one.index, kind._field_defaults) == (1, {"index": 1, "rest": ()})
    assert one._replace(index=3)._asdict() == {"name": "a", "index": 3, "rest": (2,)}
    assert repr(one) == f"{kind.__name__}(name='a', index=1, rest=(2,))"
    assert type(copy.deepcopy(one)) is type(pickle.loads(pickle.dumps(one))) is kind
    for wrong in (
        lambda: kind(),
        lambda: kind(index=2),
        lambda: kind("a", 1, (), 4),
        lambda: kind("a", name="b"),
        lambda: kind("a", other=1),
        lambda: kind._make(["a"]),
        lambda: one._replace(other=1),
        lambda: setattr(one, "name", "b"),
        lambda: setattr(one, "other", "b"),
    ):
        with pytest.raises((TypeError, ValueError, AttributeError)):
            wrong()


def test_json():
    odd = "".join(map(chr, range(0x100))) + "\u2028\ud800\udcff\uffff\U0001f600"
    numbers = [1, 2.5, -0.0, 1e300, 1 << 70, float("inf"), float("nan"), signal.SIGINT]
    value = {"a": [None, True, (), {}, [[]], Lean(odd)], 3: {odd: numbers}, None: "", True: 1, 0.5: 2}
    assert lean_json.compact(value) == json.dumps(value, separators=(",", ":"))
    assert lean_json.indented(value) == json.dumps(value, indent=2)
    with pytest.raises(TypeError):
        lean_json.indented([b"bytes"])


def test_a_name_matches_as_in_fnmatch():
    def words(letters):
        return ["".join(word) for size in range(6) for word in itertools.product(letters, repeat=size)]

    for segment, name in itertools.product(words("ab*"), words("ab")):
        assert name_matches(name, segment) == fnmatch.fnmatchcase(name, segment)


def play(library, steps, raised):
    """What happens when a body that raises `raised` is left through a stack of `steps`."""
    log = []

    @library.contextmanager
    def manager(step):
        try:
            yield step
        except BaseException as error:
            log.append((step, "saw", type(error)))
            if step != "swallows":
                raise
        finally:
            log.append((step, "left"))
            if step == "fails":
                raise KeyboardInterrupt

    class Thing:
        def close(self):
            log.append("closed")
            return True

    try:
        with library.ExitStack() as stack:
            for step in steps:
                if step == "callback":
                    stack.callback(Thing.close, Thing())
                elif step == "closing":
                    stack.enter_context(library.closing(Thing()))
                elif step == "suppresses":
                    stack.enter_context(library.suppress(LookupError, RuntimeError))
                elif step == "hands on":
                    stack.callback(stack.pop_all().close)
                else:
                    log.append(stack.enter_context(manager(step)))
            if raised:
                raise raised
    except BaseException as error:
        log.append(type(error))
    return log


@pytest.mark.parametrize("raised", [None, KeyError, OSError, StopIteration, RuntimeError, SystemExit])
def test_context_managers(raised):
    kinds = ("passes", "swallows", "fails", "callback", "closing", "suppresses", "hands on")
    for steps in itertools.chain.from_iterable(itertools.product(kinds, repeat=size) for size in range(5)):
        assert play(lean_contextlib, steps, raised) == play(contextlib, steps, raised), steps


def test_values_are_computed_once():
    calls = []

    class Holder:
        @lean.cached_property
        def value(self):
            return calls.append("property")

    holder, doubled = Holder(), lean.cache(lambda number: calls.append(number) or 2 * number)
    assert (holder.value, holder.value, doubled(1), doubled(2), doubled(1)) == (None, None, 2, 4, 2)
    assert calls == ["property", 1, 2]
