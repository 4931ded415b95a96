"""How an image build or a `prepare` step reaches the network."""

import os
from dataclasses import replace
from typing import Final, NamedTuple

from fumehood_sandbox.spec import Bind, ContainerSpec

ADVICE: Final = "Behind a proxy, or without a bridge, see --ca-bundle and --host-network."
_PROXY_VARIABLES: Final = ("http_proxy", "https_proxy", "no_proxy")
_CA_FILE: Final = "/etc/fumehood-ca.pem"
_CA_VARIABLES: Final = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)


class Network(NamedTuple):
    host_network: bool = False
    ca_bundle: str | None = None


def proxy_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.lower() in _PROXY_VARIABLES}


def with_network(spec: ContainerSpec, network: Network) -> ContainerSpec:
    host_network, ca_bundle = network
    env = proxy_variables() | dict.fromkeys(_CA_VARIABLES if ca_bundle else (), _CA_FILE)
    return replace(
        spec,
        network="host" if host_network else "own",
        env=env | dict(spec.env),
        binds=(Bind(ca_bundle, _CA_FILE),) if ca_bundle else (),
    )
