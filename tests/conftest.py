"""Fixtures that run a test over each transport. support/kit/README.md shows how to use them."""

import itertools
import math
import os
import random
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import TRANSPORTS, Lab, Runtime, has_gpu  # noqa: E402


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, which our programs would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    # Tests spend much of their time waiting, so a worker for each core would leave cores idle.
    return len(os.sched_getaffinity(0)) + 2


def pytest_generate_tests(metafunc):
    if "transport" not in metafunc.fixturenames:
        return
    chosen = metafunc.definition.get_closest_marker("transports")
    transports = [TRANSPORTS[name] for name in (chosen.args if chosen else TRANSPORTS)]
    metafunc.parametrize(
        "transport",
        [
            pytest.param(each, id=each.name, marks=[pytest.mark.gpu] * (each.driver == "gpu"))
            for each in transports
        ],
    )


def pytest_addoption(parser):
    parser.addoption(
        "--every",
        type=int,
        default=1,
        metavar="N",
        help="of each selected test's cases that need no GPU, run one in N, and at least one",
    )


def one_case_in(step, items):
    """The choice is seeded. A fixed stride would pick the same transport again and again."""
    for test, group in itertools.groupby(items, lambda item: item.nodeid.partition("[")[0]):
        cases = list(group)
        yield from random.Random(test).sample(cases, math.ceil(len(cases) / step))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if (step := config.getoption("every")) > 1:
        kept = list(
            one_case_in(step, [item for item in items if not item.get_closest_marker("gpu")])
        )
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = kept
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a real GPU"))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item):
    """Ends the lab's processes inside the test, so that a bad exit fails the test itself."""
    lab = getattr(item, "funcargs", {}).get("lab")
    if lab is None:
        return (yield)
    with lab:
        return (yield)


@pytest.fixture(scope="session")
def runtime(tmp_path_factory, request):
    """The built tree and its GStreamer registries, which all pytest-xdist workers share."""
    folder = tmp_path_factory.getbasetemp()
    return Runtime(folder.parent if hasattr(request.config, "workerinput") else folder)


@pytest.fixture
def lab(runtime, transport):
    lab = Lab(runtime, transport)
    yield lab
    lab.close()
