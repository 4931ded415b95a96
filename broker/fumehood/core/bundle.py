"""The files that ship with the code, and hashes that tell one version of them from another."""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Final

_PACKAGE: Final = Path(__file__).parents[1]
GENERATORS: Final = Path(__file__).with_name("generators")
GUEST_IMAGE: Final = "fumehood-guest"
_GUEST_PACKAGES: Final = ("fumehood_common", "fumehood_guest")
# The images, examples and policy: in `bundle` in a wheel, and at the top of a checkout.
BUNDLE: Final = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parents[1]
_FETCH_CONDA: Final = BUNDLE / "images/fetch-conda"


def image_files(name: str) -> dict[str, Path]:
    """What one of our images is built from; nothing for any other image."""
    directory = BUNDLE / "images" / name.removeprefix("fumehood-")
    # Compose builds the service's image, from the whole checkout.
    is_ours = name.startswith("fumehood-") and "/" not in name and name != "fumehood-service"
    if not is_ours or not directory.is_dir():
        return {}
    files = {path.name: path for path in directory.iterdir()}
    if _FETCH_CONDA.name.encode() in (directory / "Dockerfile").read_bytes():
        files[_FETCH_CONDA.name] = _FETCH_CONDA
    if name == GUEST_IMAGE:
        files |= {f"code/{name}": path for name, path in _sources(_GUEST_PACKAGES).items()}
    return files


@cache
def image_tag(name: str) -> str:
    """Our images are tagged by their content, so an upgrade never finds a stale one."""
    files = image_files(name)
    return f"{name}:{_hash(files)}" if files else name


def code_hash() -> str:
    paths = (_FETCH_CONDA, *BUNDLE.glob("images/*/*"))
    images = {str(path.relative_to(BUNDLE)): path for path in paths}
    return _hash(_sources(("fumehood", "fumehood_sandbox", *_GUEST_PACKAGES)) | images)


def _sources(packages: Iterable[str]) -> dict[str, Path]:
    files = {}
    for package in packages:
        spec = find_spec(package)  # Finds it without importing it.
        assert spec and spec.origin
        directory = Path(spec.origin).parent
        for path in (*directory.rglob("*.py"), *directory.glob("core/generators/*.toml")):
            files[str(path.relative_to(directory.parent))] = path
    return files


def _hash(files: dict[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        digest.update(name.encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()[:12]
