"""Starts a command under Landlock and a seccomp filter, and stays to answer for it.

Three processes take part. This one only waits, since whoever started it ends it by force. Its child
is the supervisor, which has a session of its own and adopts every orphan. So when the command or
this process ends, the supervisor is still there to end all that the command started.
"""

import _socket
import os
import select
import struct
import sys

from . import become, libc, processes, seccomp
from .supervisor import Supervisor

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
OLDEST_ABI = 3  # The first that can refuse to truncate a file.
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 14
EVERY_RIGHT, RESOLVE_UNIX, EVERY_SCOPE = (1 << 15) - 1, 1 << 16, 0b11
OF_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
RIGHTS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE | READ_DIR,
    "write": EVERY_RIGHT,
    "write unlisted": EVERY_RIGHT & ~READ_DIR,
}
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, CAPABILITIES_VERSION = 36, 38, 0x20080522
RLIMIT_NPROC = 6

# The paths for each of the RIGHTS, the ports or None for the whole network, and the most threads.
Settings = tuple[dict[str, list[str]], list[int] | None, int]


def launch(settings: Settings, argv: list[str]) -> None:
    libc.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc.call("capset", struct.pack("Ii", CAPABILITIES_VERSION, 0), bytes(24))
    ended, held = os.pipe()
    if supervisor := os.fork():
        os._exit(processes.exit_code(os.waitpid(supervisor, 0)[1]))
    os.close(held)
    os.setsid()
    libc.call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        code = _supervise(settings, argv, ended)
    finally:
        processes.end_descendants()
    os._exit(code)


def _supervise(settings: Settings, argv: list[str], launcher_ended: int) -> int:
    paths, ports, _ = settings
    ours, theirs = _socket.socketpair()
    if not (command := os.fork()):
        try:
            _confine(settings, theirs)
            become(argv)
        except OSError as error:
            os.write(2, f"{error}\n".encode(errors="replace"))
        os._exit(126)
    theirs.close()
    messages = ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]
    if not messages:
        return processes.exit_code(os.waitpid(command, 0)[1])
    listener = int.from_bytes(messages[0][2], sys.byteorder)
    writable = [*paths["write"], *paths["write unlisted"]]
    supervisor = Supervisor(listener, writable, paths["read"], ports)
    child_ended, events = processes.watch_children(), select.poll()
    for descriptor in (listener, child_ended, launcher_ended):
        events.register(descriptor, select.POLLIN)
    while True:
        for descriptor, event in events.poll():
            if descriptor == launcher_ended:
                return 1
            if descriptor == child_ended:
                if (code := processes.reap(child_ended).get(command)) is not None:
                    return code
            elif event & select.POLLIN:
                supervisor.answer_one()


def _confine(settings: Settings, handover: _socket.socket) -> None:
    paths, ports, most_threads = settings
    os.setsid()
    _limit_threads(most_threads)
    _restrict_files(paths)
    listener = seccomp.install(has_network=ports is None).to_bytes(4, sys.byteorder)
    handover.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener)])


def _limit_threads(most: int) -> None:
    """The kernel counts all of the person's threads, so the limit is on top of today's."""
    import resource

    with open("/proc/loadavg") as load:
        limit = most + int(load.read().split()[3].partition("/")[2])
    if not 0 <= resource.getrlimit(RLIMIT_NPROC)[0] <= limit:
        resource.setrlimit(RLIMIT_NPROC, (limit, limit))


def _restrict_files(paths: dict[str, list[str]]) -> None:
    try:
        abi = libc.call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        abi = 0
    if abi < OLDEST_ABI:
        raise OSError("it needs Linux 6.2 or later, with Landlock switched on")
    # The supervisor sees to sockets and signals on every kernel. A newer one does so as well.
    handled = struct.pack(
        "QQQ", EVERY_RIGHT | RESOLVE_UNIX * (abi >= 9), 0, EVERY_SCOPE * (abi >= 6)
    )
    ruleset = libc.call("syscall", CREATE_RULESET, handled, len(handled), 0)
    for kind, path in ((name, each) for name, group in paths.items() for each in group):
        try:
            place = os.open(path, os.O_PATH)
        except OSError:
            continue
        rights = RIGHTS[kind] if os.path.isdir(place) else RIGHTS[kind] & OF_FILES
        libc.call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    libc.call("syscall", RESTRICT_SELF, ruleset, 0)
