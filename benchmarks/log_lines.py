"""Writes a seeded access log of a blog: nginx's combined layout, then `rt=$request_time`."""

import random
import time
from itertools import accumulate
from pathlib import Path
from typing import Final

START: Final = 1_772_323_200  # 1 March 2026.
PERIOD_SECONDS: Final = 30 * 86_400
AGENTS: Final = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/133.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_3 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/18.3 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0",
    "Mozilla/5.0 (compatible; ExampleBot/2.1; +https://crawler.example/about)",
)
REFERRERS: Final = ("-", "-", "https://blog.example/", "https://search.example/?q=static+sites")
NETWORKS: Final = ("192.0.2", "198.51.100", "203.0.113")
STATUSES: Final = (200,) * 85 + (304,) * 8 + (404,) * 4 + (301,) * 2 + (500,)
PAGES: Final = (
    "/",
    "/css/site.css",
    "/index.xml",
    *(
        path
        for number in range(1000)
        for path in (
            f"/posts/notes-on-topic-{number}/",
            f"/images/cover-{number}.webp",
            f"/tr/posts/g%C3%BCnl%C3%BCk-{number}/",
        )
    ),
)


def write_log(path: str | Path, lines: int, distinct_paths: bool) -> None:
    """Spreads the lines over 30 days. With `distinct_paths`, nine paths in ten occur once."""
    chance = random.Random(1)
    popularity = list(accumulate(1 / rank for rank in range(1, len(PAGES) + 1)))
    with open(path, "w", encoding="ascii") as log:
        for number in range(lines):
            if distinct_paths and number % 10:
                target = f"/archive/{chance.getrandbits(48):012x}/page-{number}/"
            else:
                target = chance.choices(PAGES, cum_weights=popularity)[0]
            if chance.random() < 0.1:
                target += f"?utm_source=feed&visit={chance.getrandbits(32)}"
            moment = time.gmtime(START + number * PERIOD_SECONDS // lines)
            status = chance.choice(STATUSES)
            log.write(
                f"{chance.choice(NETWORKS)}.{chance.randrange(1, 255)} - - "
                f"[{time.strftime('%d/%b/%Y:%H:%M:%S', moment)} +0000] "
                f'"GET {target} HTTP/1.1" {status} '
                f"{0 if status == 304 else chance.randrange(300, 90_000)} "
                f'"{chance.choice(REFERRERS)}" "{chance.choice(AGENTS)}" '
                f"rt={chance.lognormvariate(-4, 1):.3f}\n"
            )
