"""A reproducible tar file of some folders, with SHA256SUMS inside and beside it."""

import io
import os
import tarfile
from pathlib import Path

from helpers.files import file_digest, write_atomically


def _member(name: str, size: int) -> tarfile.TarInfo:
    """Describe a file with no owner or time, so that a bundle is reproducible."""
    member = tarfile.TarInfo(name)
    member.size = size
    return member


def write_bundle(path: Path, root: Path, folders: list[Path]) -> int:
    """Archive the folders by their places under `root`, and count the files."""
    files = {
        file.relative_to(root).as_posix(): file
        for folder in folders
        for file in sorted(folder.rglob("[!.]*"))
        if file.is_file()
    }
    lines = [f"{file_digest(file)}  {name}\n" for name, file in files.items()]
    sums = "".join(lines).encode()
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with tarfile.open(partial, "w") as archive:
            for name, file in files.items():
                with file.open("rb") as content:
                    size = os.fstat(content.fileno()).st_size
                    archive.addfile(_member(name, size), content)
            archive.addfile(_member("SHA256SUMS", len(sums)), io.BytesIO(sums))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    line = f"{file_digest(path)}  {path.name}\n"
    write_atomically(path.with_suffix(".tar.sha256"), line.encode())
    return len(files)
