"""Removes each guard in turn, in a copy of the checkout, and shows that a test then fails.

Run it with .venv/bin/python. Arguments choose guards by a part of their name; --check only makes
sure that each guard's code is still where this table says.
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
GUARDS = tomllib.loads((REPOSITORY / "tests/guards.toml").read_text("utf-8"))


def copy_checkout(copy):
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0")[:-1]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, copy / name)


def turns_red(copy, guard):
    file = copy / guard["file"]
    source = file.read_text("utf-8")
    file.write_text(source.replace(guard["code"], guard["without"]), "utf-8")
    try:
        tests, _, name = guard["test"].partition("::")
        command = [copy / "scripts/test", "-x", "-n0", "--timeout=40", tests, "-k", name]
        run = subprocess.run(command, capture_output=True, text=True)
        return " 1 failed" in run.stdout  # An error in a fixture would prove nothing.
    finally:
        file.write_text(source, "utf-8")


def main(arguments):
    for name, guard in GUARDS.items():
        tests, _, test = guard["test"].partition("::")
        for file, text in ((guard["file"], guard["code"]), (tests, test.split()[0])):
            if text not in (REPOSITORY / file).read_text("utf-8"):
                sys.exit(f"{name}: {file} no longer has {text!r}. Update tests/guards.toml.")
    if "--check" in arguments:
        return
    unnoticed = 0
    with tempfile.TemporaryDirectory(prefix="fumehood-guards-") as scratch:
        copy_checkout(Path(scratch))
        for name, guard in GUARDS.items():
            if not arguments or any(part in name for part in arguments):
                is_red = turns_red(Path(scratch), guard)
                unnoticed += not is_red
                print(f"{'red' if is_red else 'UNNOTICED':10} {name}", flush=True)
    sys.exit(bool(unnoticed))


if __name__ == "__main__":
    main(sys.argv[1:])
