"""Folders that are built once, shared between processes, and built again when damaged."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import structlog
from filelock import FileLock

from selector_service.runtime.errors import ModelError

SEAL = ".seal"

log = structlog.get_logger()


def cache_root() -> Path:
    """TOOLSIFT_CACHE_DIR, else toolsift's folder in the XDG cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "toolsift"
    return Path(os.environ.get("TOOLSIFT_CACHE_DIR") or default).expanduser().absolute()


def build_once(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The cached folder for `key`, any text that names everything its content depends on.

    When the folder is missing or its files have changed, `build` fills an empty one. Of the processes that ask
    together one builds and the others wait. An intact folder needs no write access. Do not write to the result.
    """
    folder = cache_root() / kind / hashlib.sha256(key.encode()).hexdigest()[:24]
    if _is_intact(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_intact(folder):
                _rebuild(folder, build)
    except OSError as error:
        raise ModelError(f"cannot build {folder}: {error}. TOOLSIFT_CACHE_DIR moves the cache") from error
    return folder


def digest_files(folder: Path, patterns: Iterable[str] = ("**/*",)) -> str:
    """A digest of the names and contents of the files in `folder` that match a glob pattern."""
    digest = hashlib.sha256()
    for path in matching_files(folder, patterns):
        with path.open("rb") as file:
            digest.update(path.relative_to(folder).as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def matching_files(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """The files in `folder` that match a glob pattern, sorted, without hidden ones."""
    paths = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(path for path in paths if path.is_file() and not path.name.startswith("."))


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / SEAL).read_bytes() == digest_files(folder).encode()
    except OSError:
        return False


def _rebuild(folder: Path, build: Callable[[Path], None]) -> None:
    if folder.exists():
        log.warning("rebuilding a damaged cache entry", folder=str(folder))
        shutil.rmtree(folder)
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        build(draft)
        (draft / SEAL).write_text(digest_files(draft))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
