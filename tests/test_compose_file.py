"""What compose.yaml has to keep in step with. scripts/test-compose runs it for real."""

import hashlib

import yaml

from harness import REPOSITORY


def test_the_pinned_hash_is_that_of_the_example_policy():
    broker = yaml.safe_load((REPOSITORY / "compose.yaml").read_text())["services"]["broker"]
    actual = hashlib.sha256((REPOSITORY / "policy.toml").read_bytes()).hexdigest()
    pinned = broker["environment"]["EXAMPLE_POLICY_SHA256"]
    assert pinned == actual, f"policy.toml has changed: put {actual} into compose.yaml"
