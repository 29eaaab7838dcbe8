"""Settings of memory. None is shareable: they decide what is kept about the user, and where it is sent."""

from typing import TYPE_CHECKING, Literal

from omp.base.settings.setting import Count, Positive, Seconds, Setting

BACKENDS = {"local": "local.backend:Local", "hindsight": "hindsight.backend:Hindsight"}
"""Each one's module within `omp.features.memory`, and its class."""

if TYPE_CHECKING:
    BackendName = str
else:
    BackendName = Literal["off", *BACKENDS]

BACKEND = Setting[BackendName]("memory.backend", "off", "Where long-term memory is kept.")
EMBEDDINGS = Setting[bool](
    "memory.embeddings", False, "Search local memory by meaning too. Needs the `embeddings` extra."
)
EMBEDDING_MODEL = Setting[str](
    "memory.embeddingModel",
    "Xenova/all-MiniLM-L6-v2",
    "The ONNX model that embeds text: a Hugging Face repository or a folder.",
)
SUMMARY_TOKENS = Setting[Count](
    "memory.summaryMaxTokens", 1500, "How much of `memory_summary.md` enters the prompt."
)

API_URL = Setting[str](
    "hindsight.apiUrl", "http://localhost:8888", "The Hindsight server.", env="HINDSIGHT_API_URL"
)
API_TOKEN = Setting[str](
    "hindsight.apiToken", "", "The server's bearer token.", env="HINDSIGHT_API_TOKEN", secret=True
)
BANK_ID = Setting[str](
    "hindsight.bankId", "omp", "The bank that all projects share, under tags.", env="HINDSIGHT_BANK_ID"
)
DYNAMIC_BANK_ID = Setting[bool](
    "hindsight.dynamicBankId",
    False,
    "Use a bank for each project, named after the agent and the project.",
    env="HINDSIGHT_DYNAMIC_BANK_ID",
)
AGENT_NAME = Setting[str](
    "hindsight.agentName", "omp", "The first part of a dynamic bank's name.", env="HINDSIGHT_AGENT_NAME"
)
USER_ID = Setting[str](
    "hindsight.userId",
    "",
    "Whose conversations and `--global` memories you see. By default your git `user.email`.",
    env="HINDSIGHT_USER_ID",
)
AUTO_RECALL = Setting[bool](
    "hindsight.autoRecall",
    True,
    "Recall unasked: at each prompt, failed command and newly touched file.",
    env="HINDSIGHT_AUTO_RECALL",
)
AUTO_RETAIN = Setting[bool](
    "hindsight.autoRetain", True, "Retain conversations as they go on.", env="HINDSIGHT_AUTO_RETAIN"
)
RETAIN_MODE = Setting[Literal["full-session", "last-turn"]](
    "hindsight.retainMode",
    "full-session",
    "Keep a conversation as one document, or as one for each retain.",
    env="HINDSIGHT_RETAIN_MODE",
)
RETAIN_EVERY = Setting[Positive](
    "hindsight.retainEveryNTurns",
    3,
    "How many of your turns pass between retains. The rest is retained at exit.",
    env="HINDSIGHT_RETAIN_EVERY_N_TURNS",
)
RECALL_BUDGET = Setting[Literal["low", "mid", "high"]](
    "hindsight.recallBudget", "mid", "How hard the server searches.", env="HINDSIGHT_RECALL_BUDGET"
)
RECALL_MAX_TOKENS = Setting[Positive](
    "hindsight.recallMaxTokens", 1024, "The size of a recall's answer.", env="HINDSIGHT_RECALL_MAX_TOKENS"
)
BANK_MISSION = Setting[str](
    "hindsight.bankMission", "", "What the bank is for; it guides `reflect`.", env="HINDSIGHT_BANK_MISSION"
)
RETAIN_MISSION = Setting[str](
    "hindsight.retainMission",
    "",
    "What the server should take from a text. By default one for code, if the bank has none.",
)
SHARE_CONVERSATIONS = Setting[bool](
    "hindsight.shareConversations", False, "Let teammates recall your conversations and commands too."
)
REQUEST_TIMEOUT = Setting[Seconds](
    "hindsight.timeoutSeconds",
    30,
    "How long the server may take to answer; `reflect` gets eleven times that.",
)
DEBUG = Setting[bool](
    "hindsight.debug", False, "Log each request in `~/.omp/hindsight/debug.log`.", env="HINDSIGHT_DEBUG"
)

VERBS = (
    "backend", "clear", "edit", "export", "forget", "import", "list", "recall", "recalled", "reflect",
    "retain", "review", "share", "status", "sync", "view",
)  # fmt: skip
"""What may follow `/memory`."""
