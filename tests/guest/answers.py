import json

from fumehood_common.messages import Message
from fumehood_sandbox.guest import adapter


def as_json(answer):
    """A guest's answer as it is sent, after proving that the broker would accept it unchanged."""
    sent = json.loads(json.dumps(answer, default=Message.to_json, allow_nan=False))
    validator = adapter(type(answer))
    assert validator.dump_python(validator.validate_python(sent)) == sent
    return sent
