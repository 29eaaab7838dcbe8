"""Settings that choose a model and govern requests to it."""

from typing import Literal

from omp.base.settings.setting import Count, Seconds, Setting

Thinking = Literal["auto", "off", "minimal", "low", "medium", "high", "xhigh", "max"]

ROLES = {
    role: Setting[str](f"modelRoles.{role}", "", f"The model for {purpose}.")
    for role, purpose in {
        "default": "chat, and for each role that is not set",
        "smol": "cheap background work, such as memory",
        "slow": "hard problems",
        "plan": "plan mode",
        "task": "subagents",
        "advisor": "the advisor",
    }.items()
}
THINKING = Setting[Thinking](
    "defaultThinkingLevel", "auto", "How hard the model reasons; `auto` leaves it to the provider."
)
MAX_RETRIES = Setting[Count]("retry.maxRetries", 5, "How often a failed request is sent again.")
RETRY_BASE_DELAY = Setting[Count](
    "retry.baseDelayMs", 500, "The first wait before a retry; it doubles to 8 s."
)
RETRY_MAX_DELAY = Setting[Count](
    "retry.maxDelayMs", 300_000, "A provider that asks for a longer wait is reported instead."
)
FALLBACK_CHAINS = Setting[dict[str, list[str]]](
    "retry.fallbackChains",
    {},
    "The models to try when one fails for good, by `provider/id`, `provider/*` or role.",
)
FIRST_BYTE_TIMEOUT = Setting[Seconds](
    "stream.firstByteTimeoutSeconds", 600, "How long a model may take to start its reply."
)
IDLE_TIMEOUT = Setting[Seconds](
    "stream.idleTimeoutSeconds", 300, "How long a reply may pause. Keep-alives do not count."
)
BROKER_URL = Setting[str]("auth.broker.url", "", "The address of a credential broker that holds your keys.")
BROKER_TOKEN = Setting[str](
    "auth.broker.token",
    "",
    "The broker's token, or a `!command` that prints it. By default it is in `auth-broker.token`.",
    secret=True,
)
