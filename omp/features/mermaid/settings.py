"""Settings of the diagram tool."""

from omp.base.settings.setting import Setting

RENDER_MERMAID = Setting[bool](
    "renderMermaid.enabled", False, "Give the model a tool that draws Mermaid as text.", shareable=True
)
