"""The elements beside other users of the GPU, in the same CUDA context or in another."""

from pathlib import Path

import pytest

from harness import CUDA, GPU, quoted, require_all_frames

pytestmark = pytest.mark.transports("sim-mmap", "gpu-mmap")

CLIP = Path(__file__).parents[1] / "support/data/clip-1080p.mp4"


def other_branch(lab, options, sink):
    return f"stampsrc name=other caps={quoted(lab.caps())} {options} ! {sink}"


def test_a_release_behind_a_long_kernel_holds_up_no_other_branch(lab):
    producer = lab.producer("limit=0")
    slow = f"{lab.src('io-mode=import')} ! stampsink name=check async=false gpu-delay-us=3000000"
    quick = other_branch(lab, "limit=5", "stampsink name=quick")
    consumer = lab.process("consumer").launch(f"{slow} {quick}")
    consumer.wait_for_frames(5, "quick")
    producer.allow(1)
    consumer.wait_for_stat("received", 1)
    consumer.wait_until(lambda: consumer.stats()["held"] == 0, "the buffer to be dropped")
    consumer.allow(15, "other")
    consumer.wait_for_frames(15, "quick")
    # The producer gets its frame back when the kernel ends, which it has not yet.
    assert producer.stats()["consumers"][0]["held"] == 1
    producer.wait_until(lambda: producer.stats()["consumers"][0]["held"] == 0, "the release")


def test_frames_are_released_in_a_context_that_is_never_idle(lab):
    lab.producer("num-buffers=60", "wait-for-clients=1 max-stall-ms=-1")
    reading = f"{lab.src('delivery=lossless io-mode=import max-held=1')} ! stampsink name=check"
    busy = other_branch(lab, "gpu-delay-us=5000", "fakesink sync=false")
    consumer = lab.process("consumer").launch(f"{reading} {busy}")
    consumer.wait_for_frames(60)
    require_all_frames(consumer, 60)


@pytest.mark.transports("sim-mmap")
def test_a_driver_without_context_events_still_protects_a_slow_read(lab):
    lab.producer("first=1", "wait-for-clients=1 max-stall-ms=-1")
    source = "num-buffers=30 delivery=lossless buffer-size=1 io-mode=import"
    env = {"CUDAIPC_SIM_FAIL": "cuCtxRecordEvent:1:801", "GST_DEBUG": "cudaipc-cuda:2"}
    consumer = lab.consumer(source, "gpu-delay-us=8000", env=env)
    consumer.finish_at_eos()
    require_all_frames(consumer, 30, first=1)
    assert consumer.stderr.count("needs driver 555") == 1


def give_new_context(lab, process, element, options=""):
    owner = f"stampsrc name=for-{element} limit=0 caps={quoted(lab.caps())} {options} ! fakesink"
    process.launch(owner, "paused", pipeline=element)
    process.command("copy-context", element=element, source=f"for-{element}")


def test_the_primary_context_is_fenced_without_the_event_that_spoils_graph_captures(lab):
    lab.producer("first=1", "wait-for-clients=1 max-stall-ms=-1")
    source = "num-buffers=30 delivery=lossless buffer-size=1 io-mode=import"
    env = {"CUDAIPC_SIM_FAIL": "cuCtxRecordEvent:1:900", "GST_DEBUG": "cudaipc-cuda:2"}
    consumer = lab.consumer(source, "gpu-delay-us=8000", env=env, state="null")
    give_new_context(lab, consumer, "src", "primary-context=true")
    consumer.set_state("playing")
    consumer.finish_at_eos()
    require_all_frames(consumer, 30, first=1)
    assert "cuCtxRecordEvent" not in consumer.stderr


def start_in_two_contexts(lab, upstream, element, **how):
    producer = lab.process("producer", **how)
    producer.launch(f"{upstream} ! {lab.sink('wait-for-clients=1 max-stall-ms=-1')}", "null")
    for name in (element, "sink"):
        give_new_context(lab, producer, name)
    producer.set_state("playing")
    return producer


@pytest.mark.transports(*CUDA)
def test_frames_from_another_context_are_copied(lab):
    producer = start_in_two_contexts(lab, lab.stampsrc("num-buffers=10 any-pool=true"), "stamp")
    consumer = lab.consumer("delivery=lossless")
    producer.wait_for_eos()
    consumer.wait_for_eos()
    require_all_frames(consumer, 10)
    assert producer.stats()["copied"] == 10


@pytest.mark.transports(*GPU)
def test_nvh264dec_in_another_context_delivers_exactly_what_it_decodes(lab):
    decode = f"filesrc location={quoted(CLIP)} ! qtdemux ! h264parse ! nvh264dec name=decoder"
    decode += f" ! {lab.transport.memory}"
    digest = "digest=true record=true"
    reference = lab.process("reference", plugins="both")
    reference.launch(f"{decode} ! stampsink name=check {digest}")
    producer = start_in_two_contexts(lab, decode, "decoder", plugins="both")
    consumer = lab.consumer("delivery=lossless", digest)
    for process in (reference, producer, consumer):
        process.wait_for_eos(timeout=90)
    wanted = [frame["digest"] for frame in reference.frames]
    assert len(set(wanted)) > 10
    assert [frame["digest"] for frame in consumer.frames] == wanted
