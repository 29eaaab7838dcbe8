"""What stands between a call and its running."""

from omp.agent.extension import Extension
from omp.agent.group import Factory, Group
from omp.agent.host import Host
from omp.features.approvals.authorship import Authorship
from omp.features.approvals.claude import ClaudeRules
from omp.features.approvals.consent import Consent
from omp.features.approvals.folder import WorkingFolder
from omp.features.approvals.masking import Masking


class Approvals(Group):
    def __init__(self, host: Host, members: list[Factory] | None = None) -> None:
        super().__init__(host, members or [WorkingFolder, Masking, ClaudeRules, Consent, Authorship])

    def for_helper(self, host: Host) -> Extension:
        return Approvals(host, self.helper_factories())
