"""Rate limits: a token bucket for each caller and tool."""

from fumehood.core.policy.values import Rate
from fumehood.core.state.database import Database


def take_token(database: Database, caller: str, tool: str, rate: Rate, now: float) -> float:
    """Returns 0 if there was a token, else the seconds until there is one.

    What is stored is the tokens used, not those left, so no change of the rate refills a bucket.
    """
    used, then = database.execute(
        "SELECT used, time FROM buckets WHERE caller = ? AND tool = ?", (caller, tool)
    ).fetchone() or (0, now)
    per_second = rate.calls / rate.seconds
    used = max(0, min(used, rate.calls) - max(0, now - then) * per_second)
    wait = max(0, used + 1 - rate.calls) / per_second
    if not wait or now < then:  # A clock that was set back must not stop the refill.
        database.execute(
            "REPLACE INTO buckets VALUES (?, ?, ?, ?)", (caller, tool, used + (not wait), now)
        )
    return float(wait)
