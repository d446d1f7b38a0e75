"""A scheduler that enforces a GPU policy on a Ray cluster, and tells each job when it will end."""

from typing import TYPE_CHECKING

from simcore.lazy import lazy_exports

if TYPE_CHECKING:
    from search.live.client import Client
    from search.live.serving import serve

__all__ = ["Client", "serve"]

__getattr__ = lazy_exports(__name__, {"search.live.client": ["Client"], "search.live.serving": ["serve"]})
