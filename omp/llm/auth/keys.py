"""Putting an API key on a request."""

from collections.abc import AsyncGenerator, Awaitable, Callable

import httpx

from omp.llm.request import Model

KEY_HEADERS = {"anthropic-messages": "x-api-key", "google-generative-ai": "x-goog-api-key"}
Flow = AsyncGenerator[httpx.Request, httpx.Response]


class KeyAuth(httpx.Auth):
    """`renew` is given a key that was rejected. If it has another, the request is sent once more."""

    def __init__(
        self, model: Model, key: str | None, renew: Callable[[str], Awaitable[str]] | None = None
    ) -> None:
        self.key = key
        self._header = model.compat.get("keyHeader") or KEY_HEADERS.get(model.api, "Authorization")
        self._renew = renew

    async def async_auth_flow(self, request: httpx.Request) -> Flow:
        if self.key is None or self._header in request.headers:  # the user's own header wins
            yield request
            return
        response = yield self._with_key(request, self.key)
        if response.status_code == 401 and self._renew:
            rejected = self.key
            self.key = await self._renew(rejected)
            if self.key != rejected:
                yield self._with_key(request, self.key)

    def _with_key(self, request: httpx.Request, key: str) -> httpx.Request:
        request.headers[self._header] = f"Bearer {key}" if self._header == "Authorization" else key
        return request
