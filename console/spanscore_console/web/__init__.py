"""The web pages. They do no access checks of their own: mount them as a reader's routes."""

from spanscore_console.web.rendering import warm_up
from spanscore_console.web.site import routes

__all__ = ["routes", "warm_up"]
