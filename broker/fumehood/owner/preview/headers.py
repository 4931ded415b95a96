"""What every response tells the browser, and which requests are answered at all."""

import re
from email.message import Message
from typing import Final

# Any port is accepted, since a container's port may be published under another number.
_LOOPBACK: Final = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


def security_headers(scripts: bool, report_path: str) -> dict[str, str]:
    policy = (
        "default-src 'self'",
        *(f"{kind}-src 'self' data:" for kind in ("img", "font", "media")),
        "style-src 'self' 'unsafe-inline'",
        "script-src " + ("'self' 'unsafe-inline' 'unsafe-eval'" if scripts else "'none'"),
        # A service worker would outlive the preview, and answer without this policy.
        *(f"{kind} 'none'" for kind in ("worker-src", "object-src", "form-action")),
        "base-uri 'self'",
        "frame-ancestors 'self'",
        # No forms, new windows or downloads; without scripts, no refresh either.
        "sandbox allow-same-origin" + " allow-scripts" * scripts,
        f"report-uri {report_path}",
    )
    return {
        "Content-Security-Policy": "; ".join(policy),
        # Where a browser knows this, it also stops a script's navigation and connection hints.
        "Connection-Allowlist": "(response-origin)",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",
        "Cache-Control": "no-store",
    }


def why_refused(request: Message) -> str | None:
    hosts = request.get_all("Host", [])
    if len(hosts) != 1 or not _LOOPBACK.fullmatch(hosts[0]):
        return "The preview answers only to localhost and 127.0.0.1."
    is_foreign = request["Sec-Fetch-Site"] in ("cross-site", "same-site")
    if is_foreign and request["Sec-Fetch-Dest"] != "document":
        return "Other sites and ports cannot load the preview."
    return "The preview allows no service worker." if request["Service-Worker"] else None
