"""Turning a server's answer to a rename into changes that keep every other byte."""

from pathlib import Path
from typing import Any

from omp.base.errors import OmpError
from omp.features.lsp.queries import Query, locations
from omp.features.lsp.source import Source, path_of
from omp.workspace.editing.changeset import ChangeSet
from omp.workspace.editing.document import Splice

Edits = dict[Path, list[dict[str, Any]]]


async def planned(query: Query) -> tuple[ChangeSet, str]:
    """The changes, and a note on the files in which the server may have missed a use."""
    server = query.server
    new_name = query.arguments.new_name
    if len(new_name.split()) != 1:
        raise OmpError("rename needs a new_name of one word.")
    mentioning = await query.open_mentioning_files()
    request = {**await _origin(query), "newName": new_name}
    edits = _by_file(query, await server.connection.request("textDocument/rename", request))
    # A server's positions can be relied on only in text that it got from us.
    if unopened := edits.keys() - server.open_files.keys():
        for path in unopened:
            server.show(Source.read(path))
        edits = _by_file(query, await server.connection.request("textDocument/rename", request))
    if not query.complete or edits.keys() - server.open_files.keys():
        raise OmpError(
            f"{server.name} is still loading the project and could miss some uses. Try again soon."
        )
    changes = ChangeSet(query.cwd)
    for path, file_edits in edits.items():
        source = server.open_files[path]
        changes.add(path, source.data, source.document.spliced(_splice(source, edit) for edit in file_edits))
    if not changes.files:
        raise OmpError(f"{server.name} found nothing to rename there.")
    others = [query.name(path) for path in mentioning if path not in changes.files]
    if not others:
        return changes, ""
    return changes, f"\n[Left alone, though they have the word too: {', '.join(others[:20])}]"


async def _origin(query: Query) -> dict[str, Any]:
    """Start at the definition, if it has the same name: at a use, TypeScript would only add an alias."""
    found = locations(await query.at_symbol("definition"))
    if len(found) == 1 and (source := query.server.open_files.get(path_of(found[0]["uri"]))):
        start, end = source.span_of(found[0]["range"])
        if source.text[start:end] == query.word:
            return {**source.identifier, "position": found[0]["range"]["start"]}
    return query.place()


def _by_file(query: Query, answer: dict[str, Any] | None) -> Edits:
    answer = answer or {}
    steps = answer.get("documentChanges") or []
    if any("kind" in step for step in steps):
        raise OmpError("This rename would also move or delete files, which this tool does not do.")
    pairs = [(step["textDocument"]["uri"], step["edits"]) for step in steps]
    edits: Edits = {}
    for uri, file_edits in pairs or (answer.get("changes") or {}).items():
        path = path_of(uri)
        if not query.pool.is_open_to_servers(path):
            raise OmpError(
                f"This rename would change {query.name(path)}, which is withheld or outside the project."
            )
        earlier = edits.get(path, [])  # a file with a link to it is listed under both names
        edits[path] = earlier + [edit for edit in file_edits if edit not in earlier]
    return edits


def _splice(source: Source, edit: dict[str, Any]) -> Splice:
    start, end = source.span_of(edit["range"])
    if end < start or source.text[start:end] != source.document.text[start:end]:
        raise OmpError(f"The server's edit would damage unusual characters in {source.path.name}. Use edit.")
    return start, end, edit["newText"]
