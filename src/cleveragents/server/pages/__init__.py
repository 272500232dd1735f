"""The pages. They only read: what a person does on one, its script sends to the API."""

from cleveragents.server.pages.rendering import refusal
from cleveragents.server.pages.routes import ROUTES

__all__ = ["ROUTES", "refusal"]
