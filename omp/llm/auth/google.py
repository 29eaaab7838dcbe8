"""Tokens for Vertex AI, from Google's application default credentials."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import google.auth
import httpx
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request

from omp.base import secrets
from omp.base.text import one_line
from omp.llm.auth.cloud import Cloud, plain_name
from omp.llm.failures import ModelError

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
LOGIN = "Run `gcloud auth application-default login`, or export GOOGLE_APPLICATION_CREDENTIALS."
HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class Google(Cloud):
    def __init__(self) -> None:
        super().__init__()
        self._credentials: Any = None
        self._project: str | None = None

    def address(self, base_url: str) -> str:
        if "/projects/" in base_url:
            return base_url
        if "{host}" in base_url and (own := _variable("GOOGLE_VERTEX_BASE_URL")):
            base_url = own.rstrip("/").removesuffix("/v1") + "/v1"
        location = _variable("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
        host = HOSTS.get(
            plain_name(location, "a Vertex AI location"), f"{location}-aiplatform.googleapis.com"
        )
        project = _variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
        if not project:
            self._look_up()
            project = self._project or self._credentials.quota_project_id
        if not project:
            raise ModelError("Vertex AI needs a project. Export GOOGLE_CLOUD_PROJECT.", "fatal")
        return f"{base_url.replace('{host}', host)}/projects/{project}/locations/{location}"

    def sign(self, request: httpx.Request, *, afresh: bool) -> None:
        if afresh:
            self._credentials = None
        self._look_up()
        if not self._credentials.valid:
            with _explained():
                self._credentials.refresh(Request())
            secrets.register(self._credentials.token)
        self._credentials.apply(request.headers)

    def _look_up(self) -> None:
        if self._credentials is None:
            with _explained(), warnings.catch_warnings(action="ignore"):  # of a missing quota project
                self._credentials, self._project = google.auth.default([SCOPE])


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TransportError as error:
        raise ModelError(f"Cannot reach Google for a token: {one_line(str(error), 200)}") from None
    except (GoogleAuthError, OSError, ValueError) as error:
        cause = one_line(str(error.args[0] if error.args else error), 200).rstrip(".")
        raise ModelError(f"Cannot get Google credentials: {cause}. {LOGIN}", "fatal") from None
