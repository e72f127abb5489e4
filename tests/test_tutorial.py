"""Follows the tutorial in an empty folder, as its reader would: saves the files, edits them and types the commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import manual

TUTORIAL = manual.ROOT / "docs/tutorial.md"
ID = r"\b[0-9a-f]{8}(?:[0-9a-f]{24})?\b"
TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d"


def type_commands(script, ids):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["COLUMNS"] = "200"  # the page shows each line unwrapped
    printed = ""
    for line in script.splitlines():
        command = re.sub(ID, lambda shown: ids[shown[0]], line)
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
        assert done.returncode == int((re.findall(r"# exits (\d)", line) or [0])[0]), done
        if "--replay" in line:
            assert "system is asked" not in done.stdout + done.stderr
        printed += done.stdout + done.stderr
    return printed


def find_lines(shown, printed):
    """Ids and times differ from run to run. Gives the reader's id for each of the page's."""
    ids, printed = {}, re.sub(TIME, "TIME", re.sub(" +", " ", printed))
    for line in re.sub(TIME, "TIME", shown).splitlines():
        pattern = f"({ID})".join(map(re.escape, re.split(ID, " ".join(line.split()))))
        found = re.search(pattern, printed)
        assert found, f"{line}\nis not in\n{printed}"
        ids |= {theirs[:8]: ours[:8] for theirs, ours in zip(re.findall(ID, line), found.groups(), strict=True)}
    return ids


def edit(file, diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] == sign) for sign in "-+")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def test_the_tutorial_goes_as_it_says():
    files = iter(re.findall(r"Save it as `(.*)`", TUTORIAL.read_text("utf-8")))
    ids, printed = {}, ""
    for language, text, _ in manual.examples(TUTORIAL):
        if language == "python":
            Path(next(files)).write_text(text)
        elif language == "diff":
            edit(Path("desk.py"), text)
        elif language == "sh":
            printed = type_commands(text, ids)
        else:
            ids |= find_lines(text, printed)
    assert "Gate passed" in printed
