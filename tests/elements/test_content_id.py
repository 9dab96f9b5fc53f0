"""The sink's content-id names its video to the readers of its history."""

import pytest

import cudaipc
from harness import quoted, require_words, wait_until
from harness.watchdog import PATIENCE

pytestmark = pytest.mark.transports("host")


def test_a_reader_refuses_a_sink_that_comes_back_with_another_content_id(lab):
    def start(name):
        options = f"history=10 linger=true content-id={quoted(name)}"
        producer = lab.producer("num-buffers=3", options, caps=lab.caps("RGB"))
        assert producer.get("sink", "content-id") == name
        return producer

    def outcome():
        reader.submit([[0]])
        try:
            reader.get(PATIENCE)
        except cudaipc.Error as error:
            return error
        return None

    with cudaipc.BatchReader([lab.address]) as reader:
        first = start("clip one")
        assert outcome() is None
        first.finish()
        wait_until(outcome, "the reader to lose its producer")
        start("clip two")
        error = outcome()
    assert isinstance(error, cudaipc.StreamChanged)
    require_words(str(error), "clip one", "clip two")


def test_a_content_id_that_is_too_long_stops_the_sink_from_starting(lab):
    producer = lab.producer(sink=f"content-id={'x' * 10_000}", state="null")
    producer.expects_errors = True
    assert not producer.set_state("paused")
    require_words(producer.wait_for_error(), "content-id", "10000")
