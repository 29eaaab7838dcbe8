"""Signing for Bedrock, with botocore's usual chain of credentials."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from omp.base import secrets
from omp.llm.auth.cloud import Cloud, plain_name
from omp.llm.failures import ModelError

LOGIN = "Run `aws configure` or `aws sso login`, or export AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."


class Aws(Cloud):
    def __init__(self) -> None:
        super().__init__()
        self._session = Session()

    def address(self, base_url: str) -> str:
        if "{region}" not in base_url:
            return base_url
        own = os.environ.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") or os.environ.get("AWS_ENDPOINT_URL")
        return own.rstrip("/") if own else base_url.replace("{region}", self._region())

    def sign(self, request: httpx.Request, *, afresh: bool) -> None:
        if afresh:
            self._session = Session()
        with _explained():
            found = self._session.get_credentials()
            if found is None:
                raise ModelError(f"There are no AWS credentials. {LOGIN}", "fatal")
            credentials = found.get_frozen_credentials()  # renews those that are about to expire
        secrets.register(credentials.secret_key or "")
        secrets.register(credentials.token or "")
        # Only these are signed: a proxy may change the other headers.
        content_type = {"Content-Type": request.headers["Content-Type"]}
        signed = AWSRequest(request.method, str(request.url), content_type, request.content)
        SigV4Auth(credentials, "bedrock", self._region()).add_auth(signed)
        request.headers.pop("X-Amz-Security-Token", None)
        request.headers.update(dict(signed.headers))

    def _region(self) -> str:
        with _explained():
            region = os.environ.get("AWS_REGION") or self._session.get_config_variable("region")
        if not region:
            raise ModelError("Bedrock needs a region. Export AWS_REGION, or give your profile one.", "fatal")
        return plain_name(region, "an AWS region")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, OSError, RuntimeError, ValueError) as error:
        raise ModelError(f"Cannot get AWS credentials: {str(error).rstrip('.')}. {LOGIN}", "fatal") from None
