"""The library's log in Python's `logging`."""

import logging
import re
import sys

import pytest

import workers
from harness import wait_until
from workers import SHAPE, in_child, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")

# Each visit() makes records on both sides of a connection.
PRELUDE = """
import cudaipc, logging, os, sys, threading, time
def visit(address=sys.argv[1]):
    options = dict(format="RGB", width=8, height=8, ipc_mode="host", wait_for_clients=1)
    with cudaipc.Publisher(address, **options) as out, cudaipc.Subscriber(address) as frames:
        out.publish(out.acquire())
        frames.get()
"""


def run(lab, script, **variables):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, lab.address]
    program = workers.Program(lab, *command, env=lab.environment() | variables)
    return program.finish(), program.stderr


class Records(logging.Handler):
    def __init__(self):
        super().__init__()
        self.seen = []
        logging.getLogger().addHandler(self)

    def emit(self, record):
        self.seen.append(record)

    def of(self, name, words):
        return [each for each in self.seen if each.name == name and words in each.getMessage()]


def visit(lab, name):
    address = lab.folder / name
    with publisher(lab, address=address, wait_for_clients=1) as out:
        frames = subscriber(lab, address=address, delivery="latest")
        out.publish(stamped(0, SHAPE))
        frames.get()
        frames.close()


@in_child
def test_records_follow_each_change_of_a_loggers_level(lab):
    records = Records()
    visit(lab, "unasked")
    logging.getLogger("cudaipc.not a category").setLevel(logging.DEBUG)
    logging.getLogger("cudaipc.consumer").setLevel(logging.INFO)
    visit(lab, "one %s")
    wait_until(lambda: records.of("cudaipc.consumer", "one %s"), "the consumer's record")
    logging.getLogger().setLevel(logging.INFO)
    visit(lab, "all")
    wait_until(lambda: records.of("cudaipc.producer", "/all"), "the producer's record")
    assert not records.of("cudaipc.consumer", "unasked")
    record = records.of("cudaipc.consumer", "one %s")[0]
    assert record.levelno == logging.INFO and record.filename.endswith(".cpp") and record.lineno


def test_the_library_makes_no_record_that_no_logger_wants(lab):
    script = """
get_child = logging.Logger.getChild
def note(logger, name):
    if threading.current_thread() is not threading.main_thread(): print(name)
    return get_child(logger, name)
logging.Logger.getChild = note
visit()
logging.getLogger("cudaipc").setLevel(logging.DEBUG)
logging.disable(logging.INFO)
visit()
logging.getLogger("cudaipc").setLevel(logging.NOTSET)
logging.disable(logging.NOTSET)
logging.getLogger("cudaipc.consumer").setLevel(logging.INFO)
visit()
"""
    output, errors = run(lab, script)
    assert set(output.split()) == {"consumer"} and errors == ""


def test_the_variable_sets_the_levels_and_each_record_appears_once(lab):
    _, errors = run(lab, "visit()", CUDAIPC_LOG="debug,off,consumer:info")
    lines = errors.splitlines()
    assert lines and all(re.match(r"[\d.]+ cudaipc\[\d+\] info consumer: ", each) for each in lines)

    script = "logging.basicConfig(stream=sys.stdout, format='%(name)s'); visit()"
    output, errors = run(lab, script, CUDAIPC_LOG="consumer:info")
    assert set(output.split()) == {"cudaipc.consumer"} and errors == ""
    assert len({line.split(": ", 1)[1] for line in lines}) == len(lines)

    output, errors = run(lab, script, CUDAIPC_LOG="consumer:loud")
    assert output == "" and errors.count("CUDAIPC_LOG is ignored") == 1


def test_an_error_that_the_package_deals_with_is_logged(lab, caplog):
    caplog.set_level(logging.INFO, "cudaipc.producer")
    out = publisher(lab)
    out.close()
    out.close()
    assert any("Closed: The Publisher is closed" in each for each in caplog.messages)


def test_a_handler_that_raises_loses_no_later_record(lab):
    script = """
class Broken(logging.Handler):
    def emit(self, record): raise ValueError("broken handler")
logging.basicConfig(level=logging.INFO, handlers=[Broken()])
visit()
"""
    assert run(lab, script)[1].count("ValueError: broken handler") > 1


@pytest.mark.parametrize("seconds", [0, 0.3, 1000])
def test_a_program_exits_cleanly_in_the_midst_of_logging(lab, seconds):
    script = f"""
began = threading.Event()
def dawdle(record):
    if threading.current_thread() is not worker: began.set(); time.sleep({seconds})
    return False
def visit_for_ever():
    while True: visit()
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.5)
slow, worker = Slow(), threading.Thread(target=visit_for_ever, daemon=True)
logging.basicConfig(level=logging.DEBUG)
logging.getLogger().handlers[0].addFilter(dawdle)
worker.start()
began.wait()
"""
    assert run(lab, script) == ("", "")


def test_a_child_that_is_forked_during_a_record_logs_and_exits(lab):
    script = """
began, lock, parent = threading.Event(), threading.Lock(), os.getpid()
class Locking(logging.Handler):
    def emit(self, record):
        with lock:  # As a buffered file's, it is not reset in a child.
            if os.getpid() != parent: print(record.name, flush=True)
            elif not began.is_set(): began.set(); time.sleep(0.2)
logging.getLogger().addHandler(Locking())
logging.getLogger("cudaipc.consumer").setLevel(logging.INFO)
visit()
began.wait()
if (child := os.fork()) == 0:
    visit()
else:
    assert os.waitpid(child, 0)[1] == 0
"""
    output, errors = run(lab, script)
    assert set(output.split()) == {"cudaipc.consumer"} and errors == ""
