"""Skills that the model drew from the notes. Each is only proposed until the user accepts it."""

import re
from hashlib import sha256
from pathlib import Path

from omp.base import jsonio
from omp.features.memory.local.documents import PROPOSED, SKILLS, Documents, read
from omp.features.memory.local.replies import Skill


def pages(folder: Path, kind: str) -> dict[str, str]:
    """By name."""
    return {path.parent.name: read(path) for path in sorted(folder.glob(f"{kind}/*/SKILL.md"))}


def propose(folder: Path, documents: Documents, skills: list[Skill]) -> None:
    """These take the place of earlier proposals. One that the user has changed or declined stays so."""
    proposals = dict.fromkeys(pages(folder, PROPOSED), "") | dict(map(_page, skills))
    for name, page in proposals.items():
        active = documents.read(_file(SKILLS, name))
        is_theirs = active not in ("", documents.generated(_file(SKILLS, name)))
        if page == active or is_theirs or documents.generated(_verdict(page)):
            page = ""
        documents.write(_file(PROPOSED, name), page)
        documents.note_generated(_file(PROPOSED, name), page)


def judge(documents: Documents, name: str, page: str, *, accepted: bool) -> None:
    """`page` is what the user was shown, whatever the file holds by now."""
    if accepted:
        documents.write(_file(SKILLS, name), page)
        documents.note_generated(_file(SKILLS, name), page)
    documents.note_generated(_verdict(page), "seen")
    documents.write(_file(PROPOSED, name), "")
    documents.note_generated(_file(PROPOSED, name), "")


def _file(kind: str, name: str) -> str:
    return f"{kind}/{name}/SKILL.md"


def _verdict(page: str) -> str:
    return f"judged {sha256(page.encode()).hexdigest()}"


def _page(skill: Skill) -> tuple[str, str]:
    name = "-".join(re.findall(r"[a-z0-9]+", skill.name.lower()))[:60] or "skill"
    description = jsonio.dumps(skill.description or skill.name)
    return name, f"---\nname: {name}\ndescription: {description}\n---\n\n{skill.content}".strip()
