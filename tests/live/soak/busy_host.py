"""A host whose agent never rests. It prints each reply that it got, as a line of JSON."""

import itertools
import json
import sys

from harness import Site, post

site = Site(sys.argv[1])
with site.mcp() as agent:
    for turn in itertools.count():
        slug, mark = f"d{turn % 20}", f"{sys.argv[2]}-{turn}"
        # Every other draft holds code, and so waits where the rest are written to the site.
        content = post(slug, f"{mark} " + "{{ x }}" * (turn % 2))
        calls = [
            ("save_blog_draft", {"slug": slug, "locale": "en", "content": content}),
            ("read_file", {"path": f"content/posts/en/{mark}.md"}),
            ("trigger_build_preview", {"waitSeconds": 0.05}),
        ]
        for tool, arguments in calls[: 2 if turn % 8 else 3]:
            result = agent.call(tool, **arguments)
            print(json.dumps({"tool": tool, "arguments": arguments, "result": result}), flush=True)
