"""Settings of MCP servers. The servers themselves are in `mcp.json`."""

from omp.base.settings.setting import Count, Seconds, Setting

SCHEMA_BUDGET = Setting[Count](
    "mcp.schemaBudget", 10_000, "Bytes of MCP tool schemas past which the model must search for tools."
)
STARTUP_WAIT = Setting[Seconds](
    "mcp.startupWaitSeconds", 4, "How long the first request may wait for a server whose tools are unknown."
)
TIMEOUT = Setting[Count](
    "mcp.timeoutMs", 120_000, "How long an MCP call may go without an answer or progress; 0 is for ever."
)
