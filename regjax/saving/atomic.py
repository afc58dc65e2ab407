"""Writing files so that a failure leaves the earlier ones whole."""

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path


def check_destination(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder, a pipe or a device. Name a file to write")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path} cannot be written, because there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"{path} cannot be written, for lack of permission")


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Writes each file beside its place, and moves them in only once all are on the disk.

    A replaced file keeps its permissions. A link is replaced, and what it points to is not.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            check_destination(path)
            drafts[path] = path.with_name(f".regjax-{secrets.token_hex(8)}.tmp")
            with drafts[path].open("xb") as file:
                if path.exists():
                    shutil.copymode(path, drafts[path])
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
