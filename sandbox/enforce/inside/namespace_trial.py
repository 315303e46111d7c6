"""Ask for the namespaces that bubblewrap would need, where it is not installed. Fails if they are refused."""

from .kernel import call

_NEW_USER_AND_MOUNT_NAMESPACE = 0x10000000 | 0x20000
_MS_REC, _MS_SLAVE = 0x4000, 0x80000


def main() -> None:
    call("unshare", _NEW_USER_AND_MOUNT_NAMESPACE)
    call("mount", None, b"/", None, _MS_REC | _MS_SLAVE, None)  # AppArmor may refuse only this
