"""The record of what each build's `prepare` step has made, and whether it is still good."""

import hashlib
import json
from typing import NamedTuple

from fumehood.core.bundle import image_tag
from fumehood.core.containers.guests import Containers
from fumehood.core.policy.model import Build
from fumehood.core.project import Project, read_if_present
from fumehood_common.refusal import ErrorCode, Refusal


class Prepared(NamedTuple):
    recipe: str
    """A hash of the command and the image."""
    inputs_digest: str
    volumes: dict[str, str]
    inputs: dict[str, str] | None = None
    """Each input's hash. The first release did not keep these."""


def stale(why: str) -> Refusal:
    return Refusal(ErrorCode.DEPENDENCIES_STALE, f"The build cannot run. {why}")


async def prepared_for(containers: Containers, name: str, build: Build) -> Prepared:
    recipe = await recipe_of(containers, build)
    if not (prepared := prepared_records(containers.project).get(name)):
        raise stale("Its dependencies have not been prepared.")
    if prepared.recipe != recipe:
        raise stale("Its `prepare` step or its image has changed.")
    return prepared


async def recipe_of(containers: Containers, build: Build) -> str:
    assert build.prepare
    image = await (await containers.engine()).image_id(image_tag(build.image))
    step = build.prepare.model_dump_json(include={"command", "inputs", "keep", "env"})
    return hashlib.sha256(f"{image} {step}".encode()).hexdigest()


def prepared_records(project: Project) -> dict[str, Prepared]:
    records = json.loads(read_if_present(project.prepared) or b"{}")
    return {name: Prepared(*record) for name, record in records.items()}
