"""Runs inside a sandbox: tries each [operation, arguments...] of argv[1], and prints how each ended."""

import errno
import json
import os
import socket
import subprocess
import sys


def read(path):
    with open(path, "rb") as file:
        file.read()


def write(path):
    with open(path, "ab") as file:
        file.write(b"written\n")


def save(path):
    """As an editor does."""
    write(f"{path}.tmp")
    os.replace(f"{path}.tmp", path)


def connect(address):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as client:
        client.settimeout(10)
        client.connect(address if isinstance(address, str) else ("127.0.0.1", address))


def serve(address):
    with socket.socket(socket.AF_UNIX if address else socket.AF_INET) as server:
        server.bind(address or ("127.0.0.1", 0))
        server.listen()
        connect(address or server.getsockname()[1])


def native(function, *arguments):
    import ctypes

    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) == -1:
        raise OSError(ctypes.get_errno(), function)


OPERATIONS = {
    "read": read,
    "write": write,
    "save": save,
    "stat": os.lstat,
    "list": os.listdir,
    "truncate": lambda path: os.truncate(path, 0),
    "delete": os.unlink,
    "mkdir": os.mkdir,
    "rmdir": os.rmdir,
    "chmod": lambda path: os.chmod(path, 0o700),
    "utime": lambda path: os.utime(path, (1, 1)),
    "rename": os.rename,
    "link": os.link,
    "symlink": os.symlink,
    "run": lambda *argv: subprocess.run(argv, check=True, stdout=subprocess.DEVNULL),
    "connect": connect,
    "serve": serve,
    "socket": lambda family: socket.socket(family).close(),
    "signal": lambda pid: os.kill(pid, 0),
    "native": native,
}


def attempt(operation, *arguments):
    try:
        OPERATIONS[operation](*(os.path.expandvars(a) if isinstance(a, str) else a for a in arguments))
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


if __name__ == "__main__":
    print(json.dumps([attempt(*step) for step in json.loads(sys.argv[1])]))
