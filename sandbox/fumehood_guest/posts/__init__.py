"""A site's posts: listing, search, duplicates and the checks on a draft."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fumehood_guest.posts.service import Posts

__all__ = ["Posts"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the stager can import `header` without paying for the rest.
    if name != "Posts":
        raise AttributeError(name)
    from fumehood_guest.posts.service import Posts

    return Posts
