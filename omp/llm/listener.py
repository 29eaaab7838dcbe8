"""How the caller of a model follows a request."""

from omp.llm.learned import Repair
from omp.llm.messages import CustomMessage
from omp.llm.reply import Delta, Reply


class Listener:
    """An exception from a method abandons the request."""

    def on_attempt(self, reply: Reply) -> None:
        """A try begins; what earlier tries streamed is void."""

    def on_delta(self, delta: Delta) -> None: ...

    def on_retry(self, notice: str) -> None: ...

    def on_note(self, note: CustomMessage) -> None:
        """The model is told why its last try failed. Later requests should hold the note too."""

    def on_repair(self, selector: str, repair: Repair) -> None:
        """A repair has worked, and will be needed again after a resume. It includes the earlier ones."""
