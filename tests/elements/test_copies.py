"""When a frame is lent, when it is copied, and in which kind of memory it arrives."""

import pytest

from harness import CUDA, NO_GPU, SIMULATED, require_all_frames, require_words, step

LOSSLESS = "wait-for-clients=1 max-stall-ms=-1"


def test_ten_thousand_frames_cross_with_no_copy_and_one_import_a_region(lab):
    producer = lab.producer("num-buffers=10000 cheap=true", LOSSLESS)
    consumer = lab.consumer("delivery=lossless io-mode=import buffer-size=32", "cheap=true")
    consumer.wait_for_eos(timeout=120)
    require_all_frames(consumer, 10000)
    sent, received = producer.stats(), consumer.stats()
    assert sent["copied"] == received["copied"] == 0
    assert 0 < received["imports"] <= sent["regions"]


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_foreign_memory_is_copied_once_however_many_consumers_there_are(lab):
    producer = lab.producer("num-buffers=50 own-pool=true", "wait-for-clients=3 max-stall-ms=-1")
    for consumer in [lab.consumer("delivery=lossless io-mode=import") for _ in range(3)]:
        consumer.wait_for_eos()
        require_all_frames(consumer, 50)
    assert producer.stats()["copied"] == 50


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_nothing_is_copied_for_nobody_yet_a_late_joiner_gets_the_newest_frame(lab):
    producer = lab.producer("limit=50 own-pool=true")
    producer.wait_for_stat("published", 50)
    assert producer.stats()["copied"] == 0
    consumer = lab.consumer()
    consumer.wait_for_frames(1)
    require_all_frames(consumer, 1, first=49)


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU, "gpu-mmap")
def test_holding_frames_never_starves_a_decoders_small_pool(lab):
    lab.producer("num-buffers=60 own-pool=true pool-size=3", LOSSLESS)
    consumer = lab.consumer("delivery=lossless io-mode=import buffer-size=8", "hold=6")
    consumer.wait_for_eos()
    require_all_frames(consumer, 60)


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_with_no_consumer_the_sink_gives_upstreams_buffer_back_when_asked_to_drain(lab):
    producer = lab.producer("limit=10 own-pool=true pool-size=1 drain=true")
    producer.wait_for_stat("published", 10)
    lab.consumer().wait_for_number(9)


@pytest.mark.sanitize
def test_past_max_held_the_source_copies_and_every_held_frame_stays_intact(lab):
    producer = lab.producer("limit=40", LOSSLESS)
    consumer = lab.consumer("delivery=lossless io-mode=import max-held=5", "hold=-1 record=true")
    consumer.wait_for_number(39)
    assert consumer.stats()["copied"] == 35
    assert [frame["read-only"] for frame in consumer.frames] == [True] * 5 + [False] * 35
    assert consumer.recheck()["rechecked"] == 40
    consumer.release()
    consumer.wait_until(lambda: consumer.stats()["held"] == 0, "the loans to end")
    step(producer, [consumer], 43)
    assert consumer.stats()["copied"] == 35
    require_all_frames(consumer, 43)


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_a_long_queue_behind_an_importing_source_does_not_deadlock(lab):
    lab.producer("num-buffers=100", LOSSLESS)
    queue = "queue min-threshold-buffers=50 max-size-time=0"
    consumer = lab.consumer("delivery=lossless io-mode=import max-held=2", via=queue)
    consumer.wait_for_eos()
    require_all_frames(consumer, 100)


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_copy_is_the_default_and_gives_writable_frames_that_hold_no_loan(lab):
    lab.producer("limit=20", LOSSLESS)
    consumer = lab.consumer("delivery=lossless", "hold=-1 record=true")
    consumer.wait_for_number(19)
    assert not any(frame["read-only"] for frame in consumer.frames)
    assert {frame["cuda"] for frame in consumer.frames} == {lab.transport.cuda}
    assert consumer.stats()["copied"] == 20
    consumer.wait_until(lambda: consumer.stats()["held"] == 0, "the loans to end")


@pytest.mark.sanitize
@pytest.mark.transports(*SIMULATED, "gpu-mmap")
@pytest.mark.parametrize("io_mode", ["copy", "import"])
def test_cpu_maps_of_cuda_memory_are_never_stale_on_either_side(lab, io_mode):
    lab.producer("num-buffers=100 cpu-map=true", LOSSLESS)
    consumer = lab.consumer(f"delivery=lossless io-mode={io_mode}", "cpu-map=true")
    consumer.wait_for_eos()
    require_all_frames(consumer, 100)


@pytest.mark.sanitize
@pytest.mark.transports(*CUDA)
def test_system_memory_is_uploaded_by_the_sink_and_downloaded_by_the_source(lab):
    producer = lab.producer("num-buffers=30", LOSSLESS, caps=lab.caps(cuda=False))
    consumer = lab.consumer("delivery=lossless io-mode=import", "record=true", via="video/x-raw")
    consumer.wait_for_eos()
    require_all_frames(consumer, 30)
    assert not any(frame["cuda"] for frame in consumer.frames)
    assert producer.stats()["transport"] == lab.transport.mode


@pytest.mark.sanitize
@pytest.mark.transports("sim-mmap", "gpu-mmap")
def test_a_host_sink_downloads_and_its_source_uploads(lab):
    lab.producer("num-buffers=30 gpu-delay-us=500", f"{LOSSLESS} ipc-mode=host")
    consumer = lab.consumer(
        "delivery=lossless io-mode=import", "record=true", via=lab.transport.memory
    )
    consumer.wait_for_eos()
    require_all_frames(consumer, 30)
    assert all(frame["cuda"] for frame in consumer.frames)
    assert consumer.stats()["transport"] == "host"


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_a_buffer_that_upstream_pushes_twice_arrives_twice(lab):
    doubler = f"videorate ! {lab.transport.memory},framerate=50/1"
    lab.producer("num-buffers=20", LOSSLESS, caps=lab.caps(rate="25/1"), via=doubler)
    consumer = lab.consumer("delivery=lossless io-mode=import", "record=true hold=3")
    consumer.wait_for_eos()
    assert len(consumer.numbers) >= 39
    assert consumer.numbers == sorted(consumer.numbers)
    assert set(consumer.numbers) == set(range(20))


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_a_tee_feeds_two_sinks(lab):
    addresses = [f"{lab.address}-{side}" for side in "ab"]
    branches = [
        f"split. ! queue ! {lab.sink(LOSSLESS, address, name=f'sink{index}')}"
        for index, address in enumerate(addresses)
    ]
    lab.process().launch(" ".join([lab.stampsrc("num-buffers=50"), "! tee name=split", *branches]))
    source = "delivery=lossless io-mode=import"
    for consumer in [lab.consumer(source, "hold=3", address=each) for each in addresses]:
        consumer.wait_for_eos()
        require_all_frames(consumer, 50)


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_imported_frames_can_be_relayed_to_a_third_process(lab):
    onward = f"{lab.address}-onward"
    lab.producer("num-buffers=50", LOSSLESS)
    source = lab.src("delivery=lossless io-mode=import")
    lab.process("relay").launch(f"{source} ! {lab.sink(LOSSLESS, onward)}")
    consumer = lab.consumer("delivery=lossless io-mode=import", "hold=3", address=onward)
    consumer.wait_for_eos()
    require_all_frames(consumer, 50)


@pytest.mark.transports("host")
def test_cuda_caps_with_no_gpu_are_an_error_that_says_so(lab):
    lab.producer("limit=1")
    consumer = lab.consumer(via="video/x-raw(memory:CUDAMemory)")
    require_words(consumer.wait_for_error(), "CUDA")
