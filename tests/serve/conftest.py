import sys

import pytest
from harness import unavailable


@pytest.fixture(params=["seatbelt"] if sys.platform == "darwin" else ["bwrap", "landlock"])
def each_backend(request, make_project):
    """A project on each backend in turn. Fewer than `anywhere`, since the SDK is slow to start."""
    project = make_project(env={"SBX_BACKEND": request.param})
    if project.exec("true").returncode:
        unavailable(f"the {request.param} backend does not start here")
    return project
