"""Puts the images that a policy names on the engine: ours are built, others pulled."""

import io
import os
import platform
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Final

from fumehood.core.bundle import image_files, image_tag
from fumehood.core.project import OwnerError
from fumehood.owner.setup.network import ADVICE, Network, proxy_variables
from fumehood.owner.terminal import Progress, working
from fumehood_sandbox.docker.client import connect, find_socket
from fumehood_sandbox.docker.images import Images
from fumehood_sandbox.engine import SandboxError

PUBLIC_BASE: Final = "debian:bookworm-slim"
LOCAL_BASE: Final = "fumehood-base:local"
_APT: Final = Path("/etc/apt")


def get_images(names: Iterable[str], network: Network) -> None:
    with closing(connect(find_socket(os.environ))) as client:
        images = Images(client)
        missing = [name for name in dict.fromkeys(names) if not images.id_of(image_tag(name))]
        for name in missing:
            with working(f"Getting the image {name}") as progress:
                _get(images, name, network, progress)


def _get(images: Images, name: str, network: Network, progress: Progress) -> None:
    try:
        if files := image_files(name):
            certificates = Path(network.ca_bundle).read_bytes() if network.ca_bundle else b""
            arguments = {"BASE": _base(images, progress), **_lower_case_proxies()}
            contents = {file: path.read_bytes() for file, path in files.items()}
            context = _context(contents | {"ca-bundle.pem": certificates})
            images.build(context, image_tag(name), arguments, network.host_network, progress)
        elif name.startswith("fumehood-") and "/" not in name:
            # Never pulled, since anyone could publish an image under that name.
            raise OwnerError(f"{name} is not one of Fumehood's images, and is not on the engine.")
        else:
            images.pull(name, progress)
    except SandboxError as error:
        raise OwnerError(f"The image {name} could not be made:\n{error}\n{ADVICE}") from error


def _base(images: Images, progress: Progress) -> str:
    for base in (PUBLIC_BASE, LOCAL_BASE):
        if images.id_of(base):
            return base
    try:
        progress(f"Pulling {PUBLIC_BASE}")
        images.pull(PUBLIC_BASE, progress)
    except SandboxError as error:
        progress("No registry answers; making a base from this machine's package sources")
        _make_base(images, str(error))
        return LOCAL_BASE
    return PUBLIC_BASE


def _make_base(images: Images, why_not_pulled: str) -> None:
    system = platform.freedesktop_os_release() if _APT.is_dir() else {}
    candidates = (_APT / "sources.list.d" / f"{system.get('ID')}.sources", _APT / "sources.list")
    sources = next((file for file in candidates if file.is_file()), None)
    if not sources or system.get("ID") not in ("debian", "ubuntu"):
        raise OwnerError(
            f"{PUBLIC_BASE} cannot be pulled: {why_not_pulled}\n"
            "Give the engine access to a registry, or load that image with `docker load`."
        )
    if not shutil.which("mmdebstrap"):
        if os.geteuid():
            raise OwnerError(
                f"{PUBLIC_BASE} cannot be pulled. To make a base image from this machine's "
                "packages instead, run `sudo apt-get install mmdebstrap` and try again."
            )
        _run("apt-get", "update", may_fail=True)  # Some third party's source may be down.
        _run("apt-get", "install", "--yes", "--no-install-recommends", "mmdebstrap")
    with tempfile.TemporaryDirectory() as scratch:
        archive = f"{scratch}/base.tar"
        _run("mmdebstrap", "--variant=apt", system["VERSION_CODENAME"], archive, str(sources))
        images.import_root(archive, LOCAL_BASE)


def _lower_case_proxies() -> dict[str, str]:
    """apt reads only lower-case names. They sort last, so they win where both are set."""
    return {name.lower(): value for name, value in sorted(proxy_variables().items()) if value}


def _context(files: dict[str, bytes]) -> io.BytesIO:
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, content in sorted(files.items()):
            # A fresh entry, so that the owner's umask does not make the file private.
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    context.seek(0)
    return context


def _run(*command: str, may_fail: bool = False) -> None:
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment
    )
    if done.returncode and not may_fail:
        raise OwnerError(f"`{' '.join(command[:2])}` failed:\n{done.stderr[-2000:]}")
