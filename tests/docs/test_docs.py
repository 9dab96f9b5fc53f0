"""The manual's commands and snippets work, and its links lead somewhere.

CONTRIBUTING.md describes the comment that each fenced block needs.
"""

import ast
import contextlib
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from docs_pages import PAGES, ROOT, anchors_of, blocks_of, links_of
from docs_pipelines import check_pipeline
from harness import tools, wait_until
from workers import Program, with_stand_ins

pytestmark = pytest.mark.skipif(not (ROOT / "meson.build").exists(), reason="needs a checkout")

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
ADDRESS = r"/tmp/[\w.-]+"
SUFFIXES = {"python": "py", "c": "c", "cpp": "cpp"}

each_block = pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.place)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


@each_block
def test_a_block_says_how_it_is_tested_and_names_only_what_exists(runtime, block):
    assert re.fullmatch(r"run|stream|run in [\w-]+|skip, .+", block.how), "see CONTRIBUTING.md"
    if block.language == "python":
        ast.parse(block.text)
    if block.language == "yaml":
        for line, items in re.findall(r"command: (?:(gst-launch.*)|\[([^]]*)])", block.text):
            check_pipeline(runtime, line or re.sub(r",\s", " ", items))
    if block.language != "sh":
        return
    subprocess.run(["bash", "-n", "-c", block.text], check=True)
    for command in block.commands:
        if " ! " in command:
            check_pipeline(runtime, command)
        for verb in re.findall(r"\./run ([a-z-]+)", command):
            assert re.search(rf"(?m)^  {verb}[) ]", (ROOT / "run").read_text()), command
        for option in re.findall(r" -D(?:gst-cudaipc:)?([\w-]+)=", command):
            assert f"option('{option}'" in (ROOT / "meson_options.txt").read_text(), command
        if found := re.search(r"(?:^|exec )cudaipc ([a-z]+)(.*)", command):
            ask = [runtime.build / tools.PROGRAMS["cudaipc"], found[1], "--help"]
            usage = subprocess.check_output(ask, text=True)
            assert all(word in usage for word in [found[1], *re.findall(r"--[a-z-]+", found[2])])


class Shell(Program):
    """A terminal of its own: closing it ends whatever the commands started."""

    def __init__(self, lab, script):
        ending = "trap 'trap \"\" TERM; kill 0' EXIT\n"
        super().__init__(lab, "setsid", "bash", "-ec", ending + script, env=tools.environment(lab))

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        super().kill()


def localised(lab, text):
    text = re.sub(r"\./run exec ", "", text).replace("/tmp/", f"{lab.folder}/")
    return re.sub(r"\b(auto|gl|x|xv)(video|image)sink\b", "fakevideosink", text)


def produced_by(text):
    producers = r'cudaipcsink2?\b[^!\n]*?address=|serve \S+ |Publisher\w* ?\w*\("|publisher_open\("'
    return set(re.findall(f"(?:{producers})({ADDRESS})", text.replace("\\\n", " ")))


def set_stage(lab, text, endless):
    """Provides the files and the streams that `text` reads and does not make."""
    shutil.copy(tools.CLIP, lab.folder / "clip.mp4")
    shutil.copy(ROOT / "examples/consumer.c", lab.folder / "app.c")
    for name in set(re.findall(ADDRESS, text)) - produced_by(text):
        if name == "/tmp/clip":
            settings = "num-buffers=130", "history=-1 linger=true memory-budget=100000000"
        elif not re.fullmatch(r"/tmp/cam\d", name):
            continue
        elif endless:
            settings = "is-live=true", ""
        else:
            settings = "num-buffers=5", "wait-for-clients=1"
        address = localised(lab, name)
        lab.producer(*settings, caps=lab.caps("RGB"), address=address)
        wait_until(Path(address).exists, address)


def run_program(lab, block):
    suffix = SUFFIXES[block.language]
    text = block.text
    if name := block.how.removeprefix("run").removeprefix(" in "):
        around = (ROOT / f"tests/docs/snippets/{name}.{suffix}").read_text()
        text, count = re.subn(r"(?m)^.*\bSNIPPET\b.*$", lambda _: block.text, around)
        assert count == 1
    if re.search(r"import.*torch|cudaipc\.torch", text) and not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    source = lab.folder / f"snippet.{suffix}"
    source.write_text(localised(lab, text))
    command = [sys.executable, source]
    if suffix != "py":
        command = [lab.folder / "snippet"]
        compiler = "cc" if suffix == "c" else "c++ -std=c++17"
        flags = "-Wall -Werror $(pkg-config --cflags --libs cudaipc)"
        Shell(lab, f"{compiler} {source.name} -o snippet {flags}").finish()
    set_stage(lab, text, endless=False)
    program = Program(lab, *command, env=with_stand_ins(lab.environment()))
    program.finish()
    assert suffix == "py" or not program.stderr  # C fragments print their errors, and go on.


def frames_flow(lab, address, has_consumer):
    ask = [lab.runtime.build / tools.PROGRAMS["cudaipc"], "stat", address, "--json"]
    answer = subprocess.run([*ask, "--interval=0.1"], capture_output=True, check=False)
    if answer.returncode != 0:
        return False
    report = json.loads(answer.stdout)
    return (
        any(each["sent"] for each in report["consumers"]) if has_consumer else report["published"]
    )


def run_streams(lab, block):
    exports = [command for command in block.commands if command.startswith("export ")]
    terminals = []

    def all_ended():
        ended = [each for each in terminals if each.child.poll() is not None]
        assert all(each.child.returncode == 0 for each in ended), "a command failed"
        return len(ended) == len(terminals)

    def wait_for(condition, name, *arguments):
        wait_until(lambda: all_ended() or condition(localised(lab, name), *arguments), name)

    for command in block.commands:
        if command not in exports:
            script = "\n".join([*exports, command.removesuffix("&")])
            terminals.append(Shell(lab, localised(lab, script)))
            for name in produced_by(command):
                wait_for(os.path.exists, name)
    names = [name for name in re.findall(ADDRESS, "\n".join(block.commands)) if "." not in name]
    assert names, "a stream block needs an address under /tmp/"
    for name in set(names):
        has_consumer = names.count(name) > (name in produced_by(block.text))
        wait_for(lambda *flow: frames_flow(lab, *flow), name, has_consumer)
    all_ended()
    for process in reversed(lab.processes):  # Killed in turn, the later ones would fail.
        process.kill()


@pytest.mark.transports("host")
@each_block
def test_a_block_runs(lab, block):
    if block.how.startswith("skip, "):
        pytest.skip(block.how.removeprefix("skip, "))
    assert block.how, "see CONTRIBUTING.md"
    if block.language != "sh":
        run_program(lab, block)
        return
    if "clip.mp4" in block.text and not tools.can_decode_h264(lab):
        pytest.skip("needs an H.264 decoder")
    set_stage(lab, block.text, endless=True)
    if block.how == "stream":
        run_streams(lab, block)
    else:
        Shell(lab, localised(lab, block.text)).finish()
