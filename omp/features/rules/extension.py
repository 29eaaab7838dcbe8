"""Rules from `rules/*.md`: always in force, read on demand, tied to files, or set off by the stream."""

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.workspace.sources import frontmatter


def rules(host: Host) -> Extension | None:
    """Only a session that has rules pays for watching its streams."""
    folders = frontmatter.folders(host.settings.project, "rules", ".agents", ".claude", ".cursor")
    if not folders:
        return None
    from omp.features.rules.enforcer import Enforcer, load

    return Enforcer(host, load(host, folders))
