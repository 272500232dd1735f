"""Mounts overlays in a namespace of its own, for a bubblewrap that cannot."""

import os

from . import become, libc

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000


def launch(overlays: list[list[str]], argv: list[str]) -> None:
    """Each overlay is its target, upper and work folders, then the lower ones, lowest first."""
    user, group = os.getuid(), os.getgid()
    libc.call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    for target, *folders in overlays:
        upper, work, *lower = map(_escaped, folders)
        options = f"userxattr,upperdir={upper},workdir={work},lowerdir={':'.join(reversed(lower))}"
        libc.call("mount", b"overlay", os.fsencode(target), b"overlay", 0, os.fsencode(options))
    become(argv)


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")
