"""Replacing a file or folder whole or not at all."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def scratch_folder(beside: PathLike) -> Iterator[Path]:
    """A hidden folder on the same disk as `beside`, removed on leaving."""
    path = Path(beside)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist.")
    # Not tempfile: on Windows its owner-only access would follow the files that move out.
    folder = path.with_name(f"{_scratch_prefix(path)}{secrets.token_hex(4)}.partial")
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(path: Path) -> None:
    """Remove the scratch folders that a killed writer of `path` left behind."""
    for folder in path.parent.glob(f"{_scratch_prefix(path)}{'?' * 8}.partial"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a path to write a file or folder at. It becomes `path` if no error is raised."""
    target = Path(path).resolve()
    with scratch_folder(target) as folder:
        temporary = folder / target.name
        yield temporary
        if temporary.is_dir():
            _replace_folder(temporary, target)
        else:
            _replace_file(temporary, target)


def _scratch_prefix(path: Path) -> str:
    # Short, so that a name at the file system's limit can still be written.
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def _replace_file(temporary: Path, target: Path) -> None:
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    with suppress(OSError):  # no earlier file, or a disk without permissions
        shutil.copymode(target, temporary)
    temporary.replace(target)


def _replace_folder(temporary: Path, target: Path) -> None:
    # No system renames onto a folder with content, so the earlier one steps aside first.
    earlier = temporary.parent / "earlier"
    if target.exists():
        target.rename(earlier)
    try:
        temporary.rename(target)
    except BaseException:
        if earlier.exists():
            earlier.rename(target)
        raise
