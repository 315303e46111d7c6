import json
import random

from harness import ok

from sandbox.records.encoding import compact, indented

SCALARS = [
    None,
    True,
    False,
    0,
    -7,
    2**70,
    0.1,
    1e-7,
    1e22,
    float("inf"),
    float("nan"),
    "",
    'é"\\\n\0\udcff😀',
]


def random_value(rng, depth):
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4) if depth else 0)]
    named = {f"é\t{number}": item for number, item in enumerate(items)}
    return rng.choice([rng.choice(SCALARS), items, tuple(items), named])


def test_records_are_encoded_as_the_standard_library_would():
    rng = random.Random(4)
    for value in (*SCALARS, *(random_value(rng, 4) for _ in range(300))):
        assert compact(value).decode() == json.dumps(value, separators=(",", ":"))
        assert indented(value).decode() == json.dumps(value, indent=2) + "\n"


def test_a_plain_run_is_recorded_without_importing_json(project):
    for _ in range(2):
        result = project.exec("true", env={"PYTHONPROFILEIMPORTTIME": "1"})
        ok(result)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "sandbox.records.recorder" in imported
    assert not imported & {"json", "sandbox.records.evidence", "sandbox.records.retention"}
