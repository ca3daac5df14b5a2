#!/usr/bin/env python3
"""Prints the licences of the crates that the program is made from. Fails if one states none."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)([-_.].*)?", re.IGNORECASE)
SOURCE_SUFFIXES = {".rs", ".c", ".h", ".py", ".toml"}
RULE = "=" * 79


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def crates() -> list[dict[str, Any]]:
    cargo = os.environ.get("CARGO", "cargo")
    tree = run(cargo, "tree", "--locked", "--package=tabard", "--edges=normal", "--prefix=none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = run(cargo, "metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple")
    packages = json.loads(metadata)["packages"]
    return [it for it in packages if it["source"] and (it["name"], f"v{it['version']}") in used]


def notices(crate: dict[str, Any]) -> list[Path]:
    """Subfolders count too: some crates bring a C library with a licence of its own."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    return [it for it in files if NOTICE.fullmatch(it.name) and it.suffix not in SOURCE_SUFFIXES and it.is_file()]


def main() -> None:
    print("Tabard is made with Rust's standard library (MIT OR Apache-2.0), and with these crates.\n")
    users: dict[str, list[str]] = defaultdict(list)
    for crate in crates():
        name, files = f"{crate['name']} {crate['version']}", notices(crate)
        if not crate["license"] and not files:
            sys.exit(f"{name} states no licence")
        print(f"{name}: {crate['license'] or 'see below'}")
        if not files:
            print(f"    It has no file of notices. Authors: {', '.join(crate['authors']) or crate['repository']}")
        for file in files:
            place = file.relative_to(Path(crate["manifest_path"]).parent)
            users[file.read_text(encoding="utf-8", errors="replace").strip()].append(f"{name}, {place}")
    for text, names in users.items():
        print("", RULE, *names, RULE, text, sep="\n")


if __name__ == "__main__":
    main()
