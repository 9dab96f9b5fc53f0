"""GST_DEBUG shows what the elements decided, and why."""

import re

import pytest

from harness import QUICK

pytestmark = pytest.mark.transports(*QUICK)

EVERYTHING = {"GST_DEBUG": "cudaipc*:9"}


def logged(process, category):
    return "\n".join(re.findall(rf" {category} \S+ (.*)", process.stderr))


def stream(lab, stamp="", src="", env=EVERYTHING):
    producer = lab.producer(f"num-buffers=3 {stamp}", "wait-for-clients=1", env=env)
    consumer = lab.consumer(f"delivery=lossless {src}", env=env)
    consumer.finish_at_eos()
    producer.finish_at_eos()
    return producer, consumer


def test_a_stream_without_copies_logs_its_caps_pool_and_context(lab):
    producer, consumer = stream(lab, src="io-mode=import")
    sink, source = logged(producer, "cudaipcsink"), logged(consumer, "cudaipcsrc")
    assert f"Sharing {lab.transport.mode} memory at {lab.address}" in sink
    assert "Proposing a pool" in sink
    assert f"Negotiated {lab.transport.memory}," in sink
    assert f"Negotiated {lab.transport.memory}," in source
    assert (sink.count("Lent"), source.count("Importing frame")) == (3, 3)
    assert "Copying" not in sink + source
    assert ("CUDA context" in logged(consumer, "cudaipcdevice")) == lab.transport.cuda


def test_each_copy_and_each_skipped_event_is_logged_with_its_reason(lab):
    producer, consumer = stream(lab, "own-pool=true event-interval=100 opaque-event=true")
    sink = logged(producer, "cudaipcsink")
    assert sink.count("Copying a frame that is not from the sink's pool") == 3
    assert sink.count("Skipping an event") == 1
    assert logged(consumer, "cudaipcsrc").count("because io-mode is copy") == 3


@pytest.mark.transports("host")
def test_the_librarys_log_is_shown_too(lab):
    producer, _ = stream(lab)
    assert "Listening" in logged(producer, "cudaipc-producer")


@pytest.mark.transports("host")
def test_nothing_is_logged_unless_it_is_asked_for(lab):
    for process in stream(lab, env={"GST_DEBUG": ""}):
        assert process.stderr == ""
