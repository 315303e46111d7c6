"""Runs sbx with a pseudo-terminal as its controlling terminal."""

import fcntl
import os
import select
import termios


class Terminal:
    def __init__(self, project, *arguments, **options):
        self.screen = ""
        self.master, slave = os.openpty()
        termios.tcsetwinsize(self.master, (24, 80))
        if project.uid is not None:
            os.fchown(slave, project.uid, -1)
        self.process = project.spawn(
            *arguments,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **options,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def type(self, text):
        os.write(self.master, text.encode())

    def _read(self):
        assert select.select([self.master], [], [], 60)[0], f"nothing more after: {self.screen}"
        try:
            data = os.read(self.master, 4096)
        except OSError:  # Linux's way to say that the last writer is gone
            return False
        self.screen += data.decode(errors="replace")
        return bool(data)

    def expect(self, text):
        while text not in self.screen:
            assert self._read(), f"{text!r} never came: {self.screen}"

    def wait(self):
        while self._read():
            pass
        return self.process.wait()
