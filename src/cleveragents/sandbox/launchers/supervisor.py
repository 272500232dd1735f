"""Answers the system calls that the filter puts to us.

A command could change an address or a path after we had read it. So a call that has one is never
let through: we make it ourselves, with our own copy.
"""

import _socket
import errno
import fcntl
import os
import struct

from . import libc, processes, seccomp

RECEIVE, SEND, PUT_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
CONTINUE, AT_THAT_NUMBER = 1, 1
AT_FDCWD, AT_SYMLINK_NOFOLLOW = -100, 0x100
LONGEST_PATH, LISTENING = 4096, "0A"
LOOPBACK = ("127.0.0.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1")
KINDS = {
    b"TCP": (_socket.AF_INET, _socket.SOCK_STREAM),
    b"TCPv6": (_socket.AF_INET6, _socket.SOCK_STREAM),
    b"UNIX-STREAM": (_socket.AF_UNIX, _socket.SOCK_STREAM),
    b"UNIX": (_socket.AF_UNIX, _socket.SOCK_SEQPACKET),
}


class Call:
    """One system call of a thread that waits for our answer."""

    def __init__(self, record: bytes) -> None:
        self.id, self.pid, _, number, _, _, *words = struct.unpack("QIIiIQ6Q", record)
        self.name, self.words = seccomp.NAMES[number], words
        self.numbers: list[int] = [struct.unpack("i4x", struct.pack("Q", w))[0] for w in words]

    def memory(self, argument: int, length: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), length, self.words[argument])

    def open(self, path: bytes, folder: int = AT_FDCWD, *, follow: bool = True) -> int:
        """A handle on the file that the caller means. With no path, that is `folder` itself."""
        own = b"/proc/%d/" % self.pid
        start = own + (b"cwd" if folder == AT_FDCWD else b"fd/%d" % folder)
        for alias, meant in ((b"/proc/self/", own), (b"/dev/fd/", own + b"fd/")):
            path = meant + path.removeprefix(alias) if path.startswith(alias) else path
        flags = os.O_PATH if follow or not path else os.O_PATH | os.O_NOFOLLOW
        return os.open(os.path.join(start, path) if path else start, flags)


class Supervisor:
    """`ports` is None if the command has the whole network. A socket in `named` may be used."""

    def __init__(
        self, listener: int, writable: list[str], named: list[str], ports: list[int] | None
    ) -> None:
        self._listener, self._named, self._ports = listener, named, ports
        self._writable = tuple(f"{path}/" for path in writable if not path.startswith("/dev/"))
        self._own_listeners: set[str] = set()

    def answer_one(self) -> None:
        try:
            call = Call(fcntl.ioctl(self._listener, RECEIVE, bytes(80)))
        except OSError:
            return  # The caller has been killed.
        try:
            answer = struct.pack("QqiI", call.id, 0, 0, self._carry_out(call))
        except (OSError, ValueError, OverflowError) as error:
            number = getattr(error, "errno", None) or errno.EINVAL
            answer = struct.pack("QqiI", call.id, 0, -number, 0)
        try:
            fcntl.ioctl(self._listener, SEND, answer)
        except OSError:
            return

    def _carry_out(self, call: Call) -> int:
        """Return CONTINUE if the kernel is to make the call, and 0 if we have made it."""
        if call.name == "connect":
            return self._connect(call)
        if call.name in seccomp.SIGNALS:
            _require_own_process(call.numbers[0])
            return CONTINUE
        self._set_attributes(call)
        return 0

    def _set_attributes(self, call: Call) -> None:
        has_folder = call.name.startswith(("f", "u"))
        has_path = call.name not in ("fchmod", "fchown")
        first = has_folder + has_path  # The first of the values to set.
        path = call.memory(first - 1, LONGEST_PATH) if has_path and call.words[first - 1] else b""
        flags = {"fchownat": call.numbers[4], "utimensat": call.numbers[3]}.get(call.name, 0)
        handle = call.open(
            path.partition(b"\0")[0],
            call.numbers[0] if has_folder else AT_FDCWD,
            follow=call.name != "lchown" and not flags & AT_SYMLINK_NOFOLLOW,
        )
        try:
            file = f"/proc/self/fd/{handle}"
            if not (self._is_writable(file) or os.fstat(handle).st_nlink == 0):
                raise OSError(errno.EACCES, "")
            if "chmod" in call.name:
                os.chmod(file, call.numbers[first])
            elif "chown" in call.name:
                os.chown(file, *call.numbers[first : first + 2])
            else:
                times = call.memory(first, 32) if call.words[first] else None
                libc.call("utimensat", AT_FDCWD, file.encode(), times, 0)
        finally:
            os.close(handle)

    def _is_writable(self, file: str) -> bool:
        return f"{os.readlink(file)}/".startswith(self._writable)

    def _connect(self, call: Call) -> int:
        """The caller's socket is replaced by one that we have connected."""
        theirs = f"/proc/{call.pid}/fd/{call.numbers[0]}"
        protocol = os.getxattr(theirs, "system.sockprotoname").rstrip(b"\0")
        if self._ports is None and not protocol.startswith(b"UNIX"):
            return CONTINUE
        if protocol not in KINDS:
            raise OSError(errno.EACCES, "")
        address, ours = call.memory(1, min(call.numbers[2], 128)), _socket.socket(*KINDS[protocol])
        try:
            ours.settimeout(5)
            if ours.family == _socket.AF_UNIX:
                self._connect_to_file(call, ours, address[2:].partition(b"\0")[0])
            else:
                self._connect_to_port(ours, address)
            with open(theirs.replace("/fd/", "/fdinfo/")) as about:
                flags = int(about.read().partition("flags:")[2].split()[0], 8)
            ours.setblocking(not flags & os.O_NONBLOCK)
            numbers = (AT_THAT_NUMBER, ours.fileno(), call.numbers[0], flags & os.O_CLOEXEC)
            fcntl.ioctl(self._listener, PUT_DESCRIPTOR, struct.pack("Q4I", call.id, *numbers))
        finally:
            ours.close()
        return 0

    def _connect_to_file(self, call: Call, ours: _socket.socket, path: bytes) -> None:
        if not path:  # An abstract socket, which has no file to go by.
            raise OSError(errno.EACCES, "")
        handle = call.open(path)
        try:
            file = f"/proc/self/fd/{handle}"
            if not (self._is_writable(file) or os.readlink(file) in self._named):
                raise OSError(errno.EACCES, "")
            ours.connect(file)
        finally:
            os.close(handle)

    def _connect_to_port(self, ours: _socket.socket, address: bytes) -> None:
        packed = address[4:8] if ours.family == _socket.AF_INET else address[8:24]
        host, port = _socket.inet_ntop(ours.family, packed), int.from_bytes(address[2:4])
        if host not in LOOPBACK:
            raise OSError(errno.ENETUNREACH, "")
        if port not in (self._ports or ()) and not self._is_own_port(port):
            raise OSError(errno.ECONNREFUSED, "")
        ours.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        ours.connect((host, port))

    def _is_own_port(self, port: int) -> bool:
        """Whether the command's own processes, and no others, listen on it."""
        listeners = _listeners_on(port)
        if not listeners <= self._own_listeners:
            self._own_listeners = {file for pid in processes.descendants() for file in _files(pid)}
        return bool(listeners) and listeners <= self._own_listeners


def _require_own_process(target: int) -> None:
    """A negative target is a group, and 0 is the caller's own."""
    if target > 0:
        is_own = processes.is_descendant(target)
    else:
        groups = (processes.parent_and_group(pid)[1] for pid in processes.descendants())
        is_own = target == 0 or -target in groups
    if not is_own:
        raise OSError(errno.ESRCH, "")


def _listeners_on(port: int) -> set[str]:
    found = set()
    for name in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(name) as table:
            next(table)
            for row in map(str.split, table):
                if row[3] != LISTENING:
                    break  # Those come first.
                if int(row[1].partition(":")[2], 16) == port:
                    found.add(f"socket:[{row[9]}]")
    return found


def _files(pid: int) -> list[str]:
    folder, found = f"/proc/{pid}/fd", []
    try:
        numbers = os.listdir(folder)
    except OSError:
        return []
    for number in numbers:
        try:
            found.append(os.readlink(f"{folder}/{number}"))
        except OSError:
            continue
    return found
