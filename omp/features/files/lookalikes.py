"""Naming a difference between two texts that the eye does not see."""

import unicodedata

_PLAIN = {
    **dict.fromkeys("\u2018\u2019\u201a\u2032", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u2033", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
}


def hidden_difference(lines: list[str], quoted: str) -> str:
    """Empty unless the quoted text is among the lines but for white space and look-alike characters."""
    text = "\n".join(lines)
    table = {ord(character): _appearance(character) for character in set(text + quoted)}
    wanted = quoted.strip("\n").translate(table)
    seen = text.translate(table)
    start = seen.find(wanted) if wanted.strip() else -1
    if start < 0:
        return ""
    first = seen.count("\n", 0, start)
    for index, written in enumerate(quoted.strip("\n").split("\n"), first):
        if written not in lines[index]:
            return _difference(lines[index], written, index + 1)
    return "The white space at the start or the end of a line differs."


def _appearance(character: str) -> str:
    if character == "\n":
        return character
    if character.isspace() or unicodedata.category(character) in ("Cf", "Cc"):
        return ""
    return _PLAIN.get(character) or unicodedata.normalize("NFKD", character)


def _difference(line: str, written: str, number: int) -> str:
    for column, character in enumerate(line, 1):
        if _is_disguised(character) and character not in written:
            return f"Line {number} has {_named(character)} in column {column}, and your text does not."
    for character in written:
        if _is_disguised(character) and character not in line:
            return f"Your text has {_named(character)}, and line {number} does not."
    return f"The white space in line {number} differs."


def _is_disguised(character: str) -> bool:
    return character != " " and (
        _appearance(character) != character or bool(unicodedata.combining(character))
    )


def _named(character: str) -> str:
    if character == "\t":
        return "a tab"
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character')})"
