"""Enforces the cluster's NetworkPolicies with nftables, as a network plugin would.

It knows the forms that the shipped policies use: `matchLabels`, and TCP ports by number.
"""

import subprocess
import threading
from contextlib import contextmanager

from deployment import api, pods


@contextmanager
def enforced():
    stopping = threading.Event()

    def follow(applied):
        while not stopping.wait(0.5):
            if (wanted := _rules()) != applied:
                _load(applied := wanted)

    _load(first := _rules())
    follower = threading.Thread(target=follow, args=[first])
    follower.start()
    try:
        yield
    finally:
        stopping.set()
        follower.join()
        _load("")


def _load(rules):
    subprocess.run(["nft", "-f", "-"], input=f"flush ruleset\n{rules}", text=True, check=True)


def _rules():
    policies = api("/apis/networking.k8s.io/v1/namespaces/fumehood/networkpolicies")["items"]
    live = [pod for pod in pods() if pod["status"].get("podIP")]

    def chain(direction, peers_key, own, other):
        lines = ["ct state established,related accept", 'iifname "lo" accept']
        for pod in live:
            mine = [
                policy["spec"]
                for policy in policies
                if _selects(policy["spec"]["podSelector"], pod)
                and direction.title() in policy["spec"]["policyTypes"]
            ]
            is_pod = f"ip {own} {pod['status']['podIP']}"
            lines += [] if mine else [f"{is_pod} accept"]
            for rule in (rule for spec in mine for rule in spec.get(direction, ())):
                ports = ", ".join(str(port["port"]) for port in rule["ports"])
                peers = [
                    f"ip {other} {peer['status']['podIP']}"
                    for named in rule.get(peers_key, ())
                    for peer in live
                    if "podSelector" in named and _selects(named["podSelector"], peer)
                ]
                for peer in peers if peers_key in rule else [""]:
                    lines.append(f"{is_pod} {peer} tcp dport {{ {ports} }} accept")
        return "\n".join(lines)

    egress = chain("egress", "to", "saddr", "daddr")
    ingress = chain("ingress", "from", "daddr", "saddr")
    # A packet between pods must pass both forward chains. The node itself may reach any pod.
    hooks = {"to_node": ("input", egress), "out": ("forward", egress), "in": ("forward", ingress)}
    chains = "".join(
        f"chain pod_{name} {{\ntype filter hook {hook} priority 0; policy drop;\n{lines}\n}}\n"
        for name, (hook, lines) in hooks.items()
    )
    return f"table ip policies {{\n{chains}}}\n"


def _selects(selector, pod):
    return selector.get("matchLabels", {}).items() <= pod["metadata"].get("labels", {}).items()
