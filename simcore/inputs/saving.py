"""Writing what a user asked for, whole or not at all."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from simcore.inputs.errors import writing


def replace_file(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or all the new."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(content)
        return
    with _draft(path) as (draft, target):
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)


def save(path: str | os.PathLike[str], content: bytes) -> None:
    with writing(path):
        replace_file(Path(path), content)


def save_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """In place of nothing, or into an empty folder, which stays itself: its parent may be someone else's."""
    with writing(path):
        if path.is_dir() and not any(path.iterdir()):
            with ExitStack() as drafts:
                for name, content in files.items():
                    draft, _ = drafts.enter_context(_draft(path / name))
                    draft.write_bytes(content)
            return
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with _draft(path) as (draft, _):
            draft.mkdir()
            for name, content in files.items():
                (draft / name).write_bytes(content)


@contextmanager
def _draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """It is hidden, since a reader of Parquet folders would take it for a part."""
    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.tmp")
    try:
        yield draft, target
        draft.replace(target)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
        raise
