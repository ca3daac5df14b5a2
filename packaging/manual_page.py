#!/usr/bin/env python3
"""Turns a page of docs/ into a manual page: manual_page.py NAME SECTION SUMMARY DATE < PAGE.md

It knows the Markdown that those pages use. A table becomes a list, which fits any terminal.
"""

import re
import sys
from collections.abc import Iterator
from itertools import takewhile

INLINE = re.compile(r"`([^`]+)`|\*\*(.+?)\*\*|(?<!\w)\*(\w[^*]*)\*|\[([^]]+)\]\(([^)#]*)[^)]*\)")


def literal(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("^", r"\(ha")
    return "".join(it if it.isascii() else rf"\[u{ord(it):04X}]" for it in escaped.replace("…", "..."))


def inline(text: str) -> str:
    done, position = "", 0
    for match in INLINE.finditer(text):
        code, strong, emphasis, label, page = match.groups()
        done += literal(text[position : match.start()])
        position = match.end()
        if code:
            done += rf"\fB{literal(code)}\fR"
        elif strong and re.fullmatch("`[^`]+`", strong):
            # The pages mark defaults so, and here all code is bold.
            done += rf"\fB{literal(strong[1:-1])}\fR (default)"
        elif strong or emphasis:
            done += rf"\fI{inline(strong or emphasis)}\fR"
        else:
            done += inline(label) + (f" ({literal(page)})" if page and page != label else "")
    return done + literal(text[position:])


def line(text: str) -> str:
    """A line that starts with a dot would be a request."""
    return rf"\&{text}"


def table(rows: list[str]) -> Iterator[str]:
    def cells(row: str) -> list[str]:
        return [inline(it.strip().replace(r"\|", "|")) for it in re.split(r"(?<!\\)\|", row)[1:-1]]

    heads = cells(rows[0])
    for term, *others in map(cells, rows[2:]):
        yield from (".TP", line(term))
        for head, cell in zip(heads[1:], others, strict=True):
            if cell:
                yield from (line(f"{head}: {cell}" if len(others) > 1 else cell), ".br")


def body(lines: list[str]) -> Iterator[str]:
    while lines:
        first = lines[0]
        if first.startswith("```"):
            block = lines[: lines.index("```", 1) + 1]
            yield from (".PP", ".EX", *(line(literal(it)) for it in block[1:-1]), ".EE")
        else:
            block = list(takewhile(bool, lines)) or [first]
            if first.startswith("# "):
                yield ".SH DESCRIPTION"
            elif first.startswith("#"):
                yield f".SH {inline(first.lstrip('# ').replace('`', '').upper())}"
            elif first.startswith("|"):
                yield from table(block)
            elif first.startswith("- "):
                for item in "\n".join(block)[2:].split("\n- "):
                    yield from (r".IP \(bu 2", line(inline(" ".join(item.split()))))
            elif first:
                yield from (".PP", line(inline(" ".join(block))))
        lines = lines[len(block) :]


def main() -> None:
    name, section, summary, date = sys.argv[1:]
    print(f".TH {name.upper()} {section} {date} Tabard", ".nr HY 0", ".nh", ".ad l", sep="\n")
    print(".SH NAME", rf"{name} \- {summary}", sep="\n")
    print(*body(sys.stdin.buffer.read().decode().splitlines()), sep="\n")
    print(".SH SEE ALSO", r"\fBtabard\fR(1). The pages named *.md are in /usr/share/doc/tabard.", sep="\n")


if __name__ == "__main__":
    main()
