"""A short run of the chaos test, and proof that its audit notices what it is there for."""

import resource

import pytest

import chaos
from chaos_audit import DISCONT, FAILURES, RUN_LENGTH, Audit, Endings, Score
from harness import NO_GPU, usage


@pytest.mark.transports(*NO_GPU)
def test_random_faults_cause_no_wrong_frame_hang_uncounted_loss_or_leak(runtime, transport):
    score = chaos.run(runtime, transport, seed=1, faults=20, stock=transport.cuda)
    assert score.problems == []
    assert score.counts["faults"] == 20
    assert score.counts["frames"] > 0


@pytest.mark.transports("host")
@pytest.mark.parametrize("spare", [0, 2])
def test_a_starved_process_is_at_its_limit_of_fds_and_not_past_it(lab, spare):
    process = lab.process("idle")
    # The first pipeline's fds leave a gap below those of the second.
    for pipeline in ("first", "second"):
        process.launch("fakesrc ! fakesink", state="null", pipeline=pipeline)
    process.command("destroy", pipeline="first")
    before = usage.fds(process)
    assert max(before) >= len(before)
    with usage.fds_used_up(process, spare):
        limit = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[0]
        assert limit - len(usage.fds(process)) == spare
    assert usage.fds(process) == before


def frame(number, flags=DISCONT, **fields):
    whole = {"event": "frame", "number": number, "offset": number, "flags": flags, "problem": ""}
    return whole | fields


@pytest.mark.parametrize(
    ("events", "counted", "lossless", "failure"),
    [
        ([frame(0), frame(3)], 2, False, None),
        ([frame(0), frame(RUN_LENGTH)], 0, True, None),
        ([frame(0), {"event": "warning"}, frame(3)], 2, True, None),
        ([frame(0), frame(3)], 1, False, "uncounted losses"),
        ([frame(0), frame(3, flags=0)], 2, False, "uncounted losses"),
        ([frame(0), frame(3)], 2, True, "uncounted losses"),
        ([frame(0, problem="torn")], 0, False, "wrong frames"),
        ([frame(0, offset=1)], 0, False, "wrong frames"),
        ([frame(1), frame(1)], 0, False, "wrong frames"),
        ([frame(0), {"event": "eos"}], 0, False, "other failures"),
    ],
)
def test_the_audit_tells_a_failure_from_a_counted_loss(events, counted, lossless, failure):
    score = Score()
    audit = Audit("consumer", score, lossless=lossless)
    for event in events:
        audit.read(event, Endings(killed=True))
    audit.compare(counted, up_to_date=True)
    assert failures(score) == ([failure] if failure else [])


def failures(score):
    return [name for name in FAILURES if score.counts[name]]


@pytest.mark.parametrize(
    ("after", "counted", "wanted"),
    [
        (frame(2), 1, []),
        (frame(2), 0, ["uncounted losses"]),
        (frame(2, flags=0), 1, ["uncounted losses"]),
        (frame(3), 2, ["uncounted losses"]),
    ],
)
def test_a_flush_excuses_one_lost_frame_that_is_counted_and_marked(after, counted, wanted):
    score = Score()
    audit = Audit("consumer", score, lossless=True)
    audit.flushes = 1
    for event in (frame(0), after):
        audit.read(event, Endings())
    audit.compare(counted, up_to_date=True)
    assert failures(score) == wanted


@pytest.mark.parametrize("reconnects", [False, True])
@pytest.mark.parametrize("starved", [False, True])
def test_a_shortage_of_fds_may_end_only_a_consumer_that_does_not_reconnect(starved, reconnects):
    score = Score()
    error = {"event": "error", "text": "raise `ulimit -n`", "debug": ""}
    Audit("consumer", score, reconnects=reconnects).read(error, Endings(starved=starved))
    assert failures(score) == ([] if starved and not reconnects else ["other failures"])
