"""The two loops that visit every file of a repository.

Threads would only fight over the interpreter's lock, and forking is unsafe in a server. So this
file is also a script that does one share of the work, and it imports next to nothing.
"""

import marshal
import os
import stat
import sys
import time

CHUNK_BYTES = 1 << 20
# A file changed this recently could change again and keep its timestamps, so it is copied again.
SETTLING_NS = 20_000_000
COARSE_SETTLING_NS = 2_000_000_000

# The signatures of a file in the checkout and of its copy, then its mode and git object id.
Entry = tuple[int, int, int, bytes]


def signature(found: os.stat_result) -> int:
    """A number that changes whenever the file does."""
    return hash((found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino))


def signatures(paths: list[bytes], root: bytes) -> list[int | None]:
    """The signature of each path that is a regular file or a link, and None for any other."""
    folder, results = os.open(root, os.O_RDONLY), list[int | None]()
    try:
        for path in paths:
            try:
                found = os.lstat(path, dir_fd=folder)
            except (FileNotFoundError, NotADirectoryError):
                results.append(None)
            else:
                is_file = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
                results.append(signature(found) if is_file else None)
    finally:
        os.close(folder)
    return results


def copies(paths: list[bytes], source: bytes, target: bytes, algorithm: str) -> list[Entry | None]:
    """Copy each path with its mode and time. None for one that has gone since it was listed."""
    parent, results = os.getppid(), list[Entry | None]()
    for path in paths:
        if __name__ == "__main__" and os.getppid() != parent:
            sys.exit(1)  # The workspace's lock died with our parent.
        try:
            found = os.lstat(source + b"/" + path)
        except (FileNotFoundError, NotADirectoryError):
            results.append(None)
        else:
            results.append(_copy(source + b"/" + path, target + b"/" + path, found, algorithm))
    return results


def identify(file: bytes, algorithm: str) -> tuple[int, bytes]:
    """The mode and git object id of a file of any size."""
    import hashlib

    found = os.lstat(file)
    if stat.S_ISLNK(found.st_mode):
        return stat.S_IFLNK | 0o777, object_id(os.readlink(file), algorithm)
    with open(file, "rb") as reader:
        header = hashlib.new(algorithm, b"blob %d\0" % found.st_size)
        return found.st_mode, hashlib.file_digest(reader, lambda: header).digest()


def object_id(content: bytes, algorithm: str) -> bytes:
    import hashlib

    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).digest()


def _copy(source: bytes, target: bytes, found: os.stat_result, algorithm: str) -> Entry:
    if stat.S_ISLNK(found.st_mode):
        os.symlink(os.readlink(source), target)
        copy, whole = os.lstat(target), None
    else:
        copy, whole = _copy_bytes(source, target, found)
    identity = (
        identify(target, algorithm)
        if whole is None
        else (found.st_mode, object_id(whole, algorithm))
    )
    coarse = found.st_ctime_ns % 1_000_000_000 == 0
    settled = time.time_ns() - found.st_ctime_ns > (COARSE_SETTLING_NS if coarse else SETTLING_NS)
    return signature(found) if settled else 0, signature(copy), *identity


def _copy_bytes(
    source: bytes, target: bytes, found: os.stat_result
) -> tuple[os.stat_result, bytes | None]:
    """The copy's status, and its content if that came in one piece."""
    reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            # Asking for a byte more than the size shows, in one read, whether that is all.
            first = os.read(reader, min(found.st_size + 1, CHUNK_BYTES))
            is_whole = len(first) == found.st_size
            _write_all(writer, first)
            while not is_whole and (chunk := os.read(reader, CHUNK_BYTES)):
                _write_all(writer, chunk)
            os.fchmod(writer, stat.S_IMODE(found.st_mode))
            os.utime(writer, ns=(found.st_atime_ns, found.st_mtime_ns))
            return os.fstat(writer), first if is_whole else None
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _write_all(descriptor: int, content: bytes) -> None:
    while content:
        content = content[os.write(descriptor, content) :]


if __name__ == "__main__":
    name, arguments = marshal.loads(sys.stdin.buffer.read())
    try:
        outcome = globals()[name](*arguments)
    except OSError as error:
        outcome = (error.errno, error.strerror, error.filename)
    sys.stdout.buffer.write(marshal.dumps(outcome))
