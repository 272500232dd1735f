"""Private copies of folders that cannot be mounted, kept from one plan to the next."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from cleveragents.workspace import bulk, files
from cleveragents.workspace.cores import spread

# The files in which an installer writes where the project is.
HAS_PATHS = re.compile(
    rb"^\.?bin/[^/]+$|/\.bin/[^/]+$|\.(pth|egg-link)$|/(__editable__[^/]*\.py|direct_url\.json|RECORD)$"
    rb"|^\.(modules\.yaml|pnpm-workspace-state[^/]*)$"
)
LARGEST_REWRITTEN_BYTES = 10 << 20


class Record(msgspec.Struct):
    """For the folder at `name`, the signatures of each file's original and of its copy."""

    name: bytes
    signatures: dict[bytes, tuple[int | None, int | None]] = {}
    moves: dict[bytes, bytes] = {}


class Copies:
    """A copy is in the `tree` while in use, and otherwise under `shelf`, beside its record."""

    def __init__(self, tree: Path, shelf: Path) -> None:
        self._tree, self._shelf = tree, shelf

    def shelve(self) -> None:
        """Take every copy out of the tree, in whatever state it was left."""
        for record in self._shelf.glob("*/name"):
            with suppress(OSError):
                place = self._tree / os.fsdecode(record.read_bytes())
                if place.resolve() == place and not (record.parent / "copy").exists():
                    place.rename(record.parent / "copy")

    def lay_in(self, name: bytes, source: bytes, moves: Mapping[bytes, bytes]) -> None:
        """Make the tree's folder equal to `source`, with each path in `moves` replaced."""
        slot = self._shelf / hashlib.sha256(name).hexdigest()[:16]
        slot.mkdir(parents=True, exist_ok=True)
        (slot / "name").write_bytes(name)
        target = bytes(self._tree) + b"/" + name
        try:
            last = msgspec.msgpack.decode((slot / "record").read_bytes(), type=Record)
            os.rename(slot / "copy", target)
            record = _update(last if last.moves == moves else Record(name), source, target, moves)
        except (OSError, RecursionError, msgspec.DecodeError):
            files.remove(slot / "copy")
            files.remove(target)
            try:
                record = _copy_whole(name, source, target, moves)
            except (OSError, subprocess.CalledProcessError):
                files.remove(target)  # It is being rebuilt, and half of it is worse than none.
                return
        (slot / "record").write_bytes(msgspec.msgpack.encode(record))


def _copy_whole(name: bytes, source: bytes, target: bytes, moves: Mapping[bytes, bytes]) -> Record:
    originals, _ = _originals(source)
    subprocess.run(["cp", "-a", source + b"/.", target], capture_output=True, check=True)
    _relocate(source, target, list(originals), moves)
    copied = spread(bulk.signatures, list(originals), target)
    pairs = zip(originals.values(), copied, strict=True)
    return Record(name, dict(zip(originals, pairs, strict=True)), dict(moves))


def _update(last: Record, source: bytes, target: bytes, moves: Mapping[bytes, bytes]) -> Record:
    originals, wanted = _originals(source)
    present, folders = files.scan(target, enter_git=True)
    kept = {
        path: pair
        for path, pair in last.signatures.items()
        if pair == (originals.get(path, 0), present.get(path, 0))
    }
    for path in present.keys() - kept.keys():
        os.unlink(target + b"/" + path)
    for folder in sorted(set(folders) - wanted.keys(), reverse=True):
        os.rmdir(target + b"/" + folder)
    for folder, mode in wanted.items():
        with suppress(FileExistsError):
            os.mkdir(target + b"/" + folder)
        os.chmod(target + b"/" + folder, mode | 0o700)
    stale = [path for path in originals if path not in kept]
    for path in stale:
        shutil.copy2(source + b"/" + path, target + b"/" + path, follow_symlinks=False)
    _relocate(source, target, stale, moves)
    for path, signature in zip(stale, bulk.signatures(stale, target), strict=True):
        kept[path] = originals[path], signature
    return Record(last.name, kept, dict(moves))


def _originals(source: bytes) -> tuple[dict[bytes, int | None], dict[bytes, int]]:
    """Each file's signature, and each folder's mode, outermost first."""
    paths, folders, ahead = [], {b"": os.stat(source).st_mode}, [b""]
    for folder in ahead:
        with os.scandir(source + b"/" + folder) as entries:
            for entry in entries:
                path = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders[path] = entry.stat().st_mode
                    ahead.append(path + b"/")
                elif entry.is_symlink() or entry.is_file():
                    paths.append(path)
    return dict(zip(paths, spread(bulk.signatures, paths, source), strict=True)), folders


def _relocate(
    source: bytes, target: bytes, paths: list[bytes], moves: Mapping[bytes, bytes]
) -> None:
    """Make links and scripts lead to the workspace where they led to the checkout."""
    if not moves:
        return
    places = re.compile(b"(%s)(?![\\w.-])" % b"|".join(map(re.escape, sorted(moves, reverse=True))))
    for path in paths:
        file = target + b"/" + path
        if not (os.path.islink(file) or HAS_PATHS.search(path)):
            continue
        if os.lstat(file).st_size > LARGEST_REWRITTEN_BYTES or not (old := files.read(file)):
            continue
        text = old.content
        if old.is_link and text.startswith(b"..") and not os.path.exists(file):
            text = os.path.normpath(os.path.join(os.path.dirname(source + b"/" + path), text))
        text = _with_quoted_interpreter(places.sub(lambda found: moves[found[1]], text), target)
        if text != old.content and b"\0" not in text:
            os.unlink(file)
            files.create(file, msgspec.structs.replace(old, content=text))


def _with_quoted_interpreter(script: bytes, environment: bytes) -> bytes:
    programs = environment + b"/bin/"
    if b" " in programs and script.startswith(b"#!" + programs):
        return b'#!/usr/bin/env -S "%s"%s' % (programs, script.removeprefix(b"#!" + programs))
    return script
