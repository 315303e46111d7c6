"""SHA-256 for the small things that every launch digests. For a file's content, use hashlib."""

import sys
from typing import TYPE_CHECKING

# hashlib loads OpenSSL, which takes longer than all of a launch's digests together.
if TYPE_CHECKING:
    from hashlib import sha256
else:
    try:
        sha256 = __import__("_sha2" if sys.version_info >= (3, 12) else "_sha256").sha256
    except ImportError:  # a FIPS build
        from hashlib import sha256

__all__ = ["sha256"]
