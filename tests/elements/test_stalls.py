"""Pipelines in which a sink and a source could wait for each other."""

import pytest

from harness import QUICK, require_all_frames

pytestmark = [pytest.mark.transports("host"), pytest.mark.sanitize]


@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("live", ["true", "false"])
def test_a_sink_and_its_source_run_in_one_pipeline(lab, live):
    sending = f"{lab.stampsrc(f'num-buffers=5 is-live={live}')} ! {lab.sink('wait-for-clients=1')}"
    both = lab.process().launch(f"{sending} {lab.src('delivery=lossless')} ! stampsink name=check")
    both.wait_for_eos()
    require_all_frames(both, 5)
    both.set_state("ready")
    assert both.get("sink", "async")


def test_a_pipeline_gets_its_own_frames_back_through_another_process(lab):
    back = f"{lab.folder}/back"
    relay = f"{lab.src('delivery=lossless')} ! {lab.sink('wait-for-clients=1', back)}"
    lab.process("relay").launch(relay)
    sending = f"{lab.stampsrc('num-buffers=5')} ! {lab.sink('wait-for-clients=1')}"
    receiving = f"{lab.src('delivery=lossless', back)} ! stampsink name=check"
    both = lab.process().launch(f"{sending} {receiving}")
    both.wait_for_eos()
    require_all_frames(both, 5)


def waiting_relay(lab, address):
    lab.producer("limit=1")
    pipeline = f"{lab.src()} ! {lab.sink('wait-for-clients=1', address)}"
    relay = lab.process("relay", env={"GST_DEBUG": "basesink:5"}).launch(pipeline)
    relay.wait_until(lambda: "rendering object" in relay.stderr, "the sink to hold a frame")
    return relay


def test_a_relay_still_prerolls(lab):
    assert waiting_relay(lab, f"{lab.folder}/onward").get("sink", "async")


def test_a_relay_that_waits_for_a_consumer_takes_eos_and_can_be_stopped(lab):
    relay = waiting_relay(lab, f"{lab.folder}/onward")
    assert relay.command("eos")
    assert relay.set_state("null")


def test_eos_sent_into_a_waiting_relay_follows_its_frame_to_the_consumer(lab):
    onward = f"{lab.folder}/onward"
    relay = waiting_relay(lab, onward)
    assert relay.command("eos")
    consumer = lab.consumer("delivery=lossless", address=onward)
    consumer.wait_for_eos()
    require_all_frames(consumer, 1)
    relay.wait_for_eos()
