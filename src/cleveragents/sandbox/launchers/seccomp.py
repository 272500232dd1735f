"""A filter for the system calls that Landlock does not cover: each is refused, or put to us."""

import _socket
import ctypes
import errno
import os
import struct

from . import libc

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# Each call's number on those machines.
_NUMBERS = {
    "seccomp": (317, 277),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "connect": (42, 203),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "ioctl": (16, 29),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "utimensat": (280, 88),
    "chown": (92, None),
    "lchown": (94, None),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "pidfd_send_signal": (424, 424),
    "io_uring_setup": (425, 425),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
}
FIRST_UNKNOWN = 452  # The C library does without this one, `fchmodat2`, and all that are newer.
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
ATTRIBUTES = ("chmod", "fchmod", "fchmodat", "chown", "lchown", "fchown", "fchownat", "utimensat")
ABSENT = (
    *("utime", "utimes", "futimesat", "add_key", "request_key", "keyctl"),
    *("pidfd_send_signal", "io_uring_setup"),
)
ALLOW, ASK, FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
LOAD, AND, RETURN, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT = 0x20, 0x54, 0x06, 0x15, 0x35, 0x45
NEW_LISTENER, WAIT_KILLABLE = 1 << 3, 1 << 5
MSG_FASTOPEN, FS_IOC_SETFLAGS, AF_NETLINK = 0x20000000, 0x40086602, 16

_COLUMN, _ARCHITECTURE = _MACHINES.get(os.uname().machine, (0, 0))
NAMES = {numbers[_COLUMN]: name for name, numbers in _NUMBERS.items() if numbers[_COLUMN]}
_NUMBER_OF = {name: number or 0 for number, name in NAMES.items()}
Program = list[bytes]


def install(*, has_network: bool) -> int:
    """Filter this process and all that it starts. Return where its questions arrive."""
    if not _ARCHITECTURE:
        raise OSError(f"it needs one of these processors: {', '.join(_MACHINES)}")
    program = _program(has_network)
    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return libc.call("syscall", _NUMBER_OF["seccomp"], 1, NEW_LISTENER | WAIT_KILLABLE, header)


def _program(has_network: bool) -> Program:
    refuse, allow = _give(FAIL | errno.EACCES), _give(ALLOW)

    def unless_fast_open(flags: int) -> Program:  # Which connects with no `connect`.
        return [*_argument(flags), *_when(IF_ANY_BIT, MSG_FASTOPEN, refuse), *allow]

    bodies = {
        **dict.fromkeys(("connect", *SIGNALS, *ATTRIBUTES), _give(ASK)),
        **dict.fromkeys(ABSENT, _give(FAIL | errno.ENOSYS)),
        **{name: _give(FAIL | errno.ENOTSUP) for name in _NUMBERS if name.endswith("xattr")},
        **dict.fromkeys(("socket", "socketpair"), _new_socket(has_network)),
        "sendmsg": unless_fast_open(2),
        **dict.fromkeys(("sendto", "sendmmsg"), unless_fast_open(3)),
        "ioctl": [*_argument(1), *_when(IF_EQUAL, FS_IOC_SETFLAGS, refuse), *allow],
    }
    by_number = _when(IF_AT_LEAST, FIRST_UNKNOWN, _give(FAIL | errno.ENOSYS))
    for name in bodies.keys() & _NUMBER_OF.keys():
        by_number += _when(IF_EQUAL, _NUMBER_OF[name], bodies[name])
    native = [_step(LOAD, 0), *by_number, *allow]
    return [_step(LOAD, 4), *_when(IF_EQUAL, _ARCHITECTURE, native), *_give(FAIL | errno.ENOSYS)]


def _new_socket(has_network: bool) -> Program:
    """A datagram can go anywhere without a `connect`, so such sockets are not to be had."""
    refuse, allow = _give(FAIL | errno.EACCES), _give(ALLOW)

    def one_of(values: tuple[int, ...], then: Program) -> Program:
        return [*(step for value in values for step in _when(IF_EQUAL, value, then)), *refuse]

    kind = [*_argument(1), _step(AND, 0xF)]
    unix = [*kind, *one_of((_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET), allow)]
    tcp = [*kind, *one_of((_socket.SOCK_STREAM,), [*_argument(2), *one_of((0, 6), allow)])]
    return [
        *_argument(0),
        *_when(IF_EQUAL, _socket.AF_UNIX, unix),
        *_when(IF_EQUAL, AF_NETLINK, [*_argument(2), *one_of((0,), allow)]),
        *one_of((_socket.AF_INET, _socket.AF_INET6), allow if has_network else tcp),
    ]


def _when(test: int, value: int, then: Program) -> Program:
    """Every way through `then` must end in a verdict."""
    return [_step(test, value, skip_if_false=len(then)), *then]


def _argument(index: int) -> Program:
    return [_step(LOAD, 16 + 8 * index)]


def _give(verdict: int) -> Program:
    return [_step(RETURN, verdict)]


def _step(operation: int, value: int, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, 0, skip_if_false, value)
