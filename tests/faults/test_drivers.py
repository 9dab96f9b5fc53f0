"""Several GPUs, missing modes and failing calls, on the simulated driver."""

import subprocess
import sys

import pytest

from harness import NO_GPU, SIMULATED, require_all_frames, require_words, step, usage

pytestmark = pytest.mark.transports(*SIMULATED)

TWO_GPUS = {"CUDAIPC_SIM_DEVICES": "2"}
NO_VMM = {"CUDAIPC_SIM_NO_VMM": "1"}
NO_LEGACY = {"CUDAIPC_SIM_NO_LEGACY": "1"}
BIG = ("RGBA", 1024, 512)


def require_error_from(process, element, *words):
    text = process.wait_for_error()
    assert process.seen("error")[0]["from"] == element, text
    require_words(text, *words)


@pytest.mark.sanitize
@pytest.mark.parametrize("io_mode", ["copy", "import"])
def test_a_consumer_on_a_peer_gpu_gets_its_frames(lab, io_mode):
    lab.producer("num-buffers=20", "wait-for-clients=1", env=TWO_GPUS)
    source = f"delivery=lossless cuda-device-id=1 io-mode={io_mode}"
    consumer = lab.consumer(source, "hold=2", env=TWO_GPUS)
    consumer.wait_for_eos()
    require_all_frames(consumer, 20)


def test_the_gpu_is_found_by_uuid_whatever_its_ordinal(lab):
    apart = TWO_GPUS | {"CUDAIPC_SIM_NO_PEER": "1"}
    lab.producer("limit=1", env=apart | {"CUDA_VISIBLE_DEVICES": "1"})
    lab.consumer("io-mode=import", env=apart).wait_for_frames(1)


@pytest.mark.parametrize("producer_names", ["instance", "card"])
def test_a_mig_instance_is_found_whichever_uuid_the_producer_gives(lab, producer_names):
    mig = {"CUDAIPC_SIM_MIG": "1"}
    # Without MIG both calls give the card's, as 1.0.0 did under MIG when built with CUDA 12.
    lab.producer("limit=1", env=mig if producer_names == "instance" else {})
    lab.consumer("io-mode=import", env=mig).wait_for_frames(1)


def test_a_gpu_in_exclusive_mode_is_named_as_the_cause(lab):
    lab.producer("limit=1")
    taken = {"CUDAIPC_SIM_TAKEN": "1"}
    require_error_from(lab.consumer(env=taken), "src", "EXCLUSIVE_PROCESS", "nvidia-smi")
    reader = f"import cudaipc; cudaipc.Subscriber({lab.address!r}).get()"
    result = subprocess.run(
        [sys.executable, "-c", reader],
        env=lab.environment() | taken,
        capture_output=True,
        text=True,
        check=False,
    )
    require_words(result.stderr, "Unavailable", "EXCLUSIVE_PROCESS")


def test_the_sinks_cuda_device_id_chooses_the_gpu(lab):
    lab.producer("limit=1", "cuda-device-id=1", caps=lab.caps(cuda=False), env=TWO_GPUS)
    lab.consumer(env=TWO_GPUS | {"CUDA_VISIBLE_DEVICES": "1"}).wait_for_frames(1)


def test_a_gpu_that_the_consumer_cannot_see_is_an_error_with_the_remedy(lab):
    lab.producer("limit=1", env=TWO_GPUS)
    consumer = lab.consumer(env=TWO_GPUS | {"CUDA_VISIBLE_DEVICES": "1"})
    require_error_from(consumer, "src", "GPU-", "CUDA_VISIBLE_DEVICES")


def test_a_gpu_that_the_consumer_cannot_reach_is_an_error_with_the_remedy(lab):
    apart = TWO_GPUS | {"CUDAIPC_SIM_NO_PEER": "1"}
    lab.producer("limit=1", env=apart)
    require_error_from(lab.consumer("cuda-device-id=1", env=apart), "src", "peer", "cuda-device-id")


def test_a_consumer_with_no_gpu_is_told_to_ask_for_host_mode(lab):
    lab.producer("limit=1")
    require_error_from(lab.consumer(driver="none"), "src", "ipc-mode=host")


@pytest.mark.transports("sim-mmap")
@pytest.mark.parametrize("side", ["producer", "consumer"])
def test_a_gpu_that_does_not_exist_is_an_error(lab, side):
    if side == "producer":
        process = lab.producer(sink="cuda-device-id=7", caps=lab.caps(cuda=False))
    else:
        lab.producer("limit=1")
        process = lab.consumer("cuda-device-id=7")
    require_words(process.wait_for_error(), "cuda-device-id")


@pytest.mark.sanitize
@pytest.mark.transports("sim-mmap")
@pytest.mark.parametrize(
    ("env", "transport_name", "warnings"),
    [({}, "mmap", 0), (NO_VMM, "legacy", 1), ({"CUDAIPC_SIM_DEVICES": "0"}, "host", 1)],
    ids=["mmap", "legacy", "host"],
)
def test_auto_takes_the_best_mode_and_warns_once_of_a_fallback(lab, env, transport_name, warnings):
    caps = [lab.caps(cuda=False), lab.caps("RGB", cuda=False)]
    producer = lab.producer("num-buffers=6", "ipc-mode=auto wait-for-clients=1", caps=caps, env=env)
    consumer = lab.consumer("delivery=lossless", env=env)
    consumer.wait_for_eos()
    require_all_frames(consumer, 6)
    assert producer.stats()["transport"] == transport_name
    assert len(producer.seen("warning")) == warnings


def test_an_explicit_mode_that_the_driver_lacks_is_an_error_that_says_why(lab):
    env = NO_VMM if lab.transport.mode == "mmap" else NO_LEGACY
    producer = lab.producer(caps=lab.caps(cuda=False), env=env)
    require_error_from(producer, "sink", lab.transport.mode, "ipc-mode")


def test_an_explicit_mode_with_no_gpu_is_an_error_that_says_why(lab):
    producer = lab.producer(caps=lab.caps(cuda=False), driver="none")
    require_error_from(producer, "sink", lab.transport.mode, "GPU")


def test_a_mode_that_the_consumers_driver_lacks_is_an_error_with_the_remedy(lab):
    lab.producer("limit=1")
    consumer = lab.consumer(env=NO_VMM if lab.transport.mode == "mmap" else NO_LEGACY)
    require_error_from(consumer, "src", "ipc-mode")


@pytest.mark.sanitize
@pytest.mark.parametrize("cuda", [True, False], ids=["lent", "copied"])
def test_a_producer_out_of_gpu_memory_gets_an_element_error(lab, cuda):
    env = {"CUDAIPC_SIM_MEMORY": str(12 << 20)}
    sink = "wait-for-clients=1 max-stall-ms=-1"
    producer = lab.producer("cheap=true", sink, caps=lab.caps(*BIG, cuda=cuda), env=env)
    consumer = lab.consumer("delivery=lossless buffer-size=64", "cheap=true limit=0")
    require_error_from(producer, "sink", "memory")
    consumer.expects_errors = True


@pytest.mark.sanitize
def test_a_consumer_out_of_gpu_memory_gets_an_element_error(lab):
    lab.producer("cheap=true", "wait-for-clients=1", caps=lab.caps(*BIG))
    env = {"CUDAIPC_SIM_MEMORY": str(12 << 20)}
    consumer = lab.consumer("delivery=lossless", "cheap=true hold=-1", env=env)
    require_error_from(consumer, "src", "memory")


@pytest.mark.transports("sim-mmap")
def test_a_context_that_gives_no_stream_is_an_error_with_the_remedy(lab):
    lab.producer("limit=1")
    env = {"CUDAIPC_SIM_FAIL": "cuStreamCreate:1:304", "GST_DEBUG": "cuda*:2"}
    consumer = lab.consumer(env=env)
    require_error_from(consumer, "src", "CUDA stream", "restart the process", env["GST_DEBUG"])
    assert "CUDA_ERROR_OPERATING_SYSTEM" in consumer.stderr


COPYING = ["cuMemcpy2DAsync", "cuStreamSynchronize"]
MAPPING = ["cuMemAddressReserve", "cuMemMap", "cuMemSetAccess"]
CALLS = {
    ("sink", "mmap"): ["cuMemCreate", "cuMemExportToShareableHandle", *MAPPING, *COPYING],
    ("sink", "legacy"): ["cuMemAlloc", "cuIpcGetMemHandle"],
    ("src", "mmap"): ["cuMemImportFromShareableHandle", *MAPPING, *COPYING],
    ("src", "legacy"): ["cuIpcOpenMemHandle"],
}


@pytest.mark.sanitize
@pytest.mark.parametrize("element", ["sink", "src"])
@pytest.mark.parametrize("nth", [1, 3], ids=["at-the-start", "in-mid-stream"])
def test_a_failing_driver_call_is_an_element_error_that_names_it(lab, element, nth):
    """The kit does not touch the GPU here, so every driver call is the element's own."""
    for call in CALLS[element, lab.transport.mode]:
        env = {element: {"CUDAIPC_SIM_FAIL": f"{call}:{nth}"}}
        caps = [lab.caps("RGBA", 64 * size, 64, cuda=False) for size in range(1, 6)]
        producer = lab.producer("limit=5", "wait-for-clients=1", caps=caps, env=env.get("sink"))
        consumer = lab.process("consumer", env=env.get("src"))
        consumer.launch(f"{lab.src('delivery=lossless')} ! video/x-raw ! fakesink")
        require_error_from(producer if element == "sink" else consumer, element, call)
        consumer.expects_errors = True
        consumer.finish()
        producer.finish()


@pytest.mark.sanitize
@pytest.mark.parametrize("call", ["cuEventRecord", "cuEventQuery"])
def test_a_fence_that_fails_is_an_error_and_never_a_wrong_frame(lab, call):
    """stampsrc makes neither call for cheap stamps."""
    env = {"CUDAIPC_SIM_FAIL": call}
    producer = lab.producer("first=7 cheap=true gpu-delay-us=50000", "wait-for-clients=1", env=env)
    consumer = lab.consumer("delivery=lossless", "cheap=true")
    require_error_from(producer, "sink", call)
    producer.finish()
    require_error_from(consumer, "src", call)
    assert consumer.report()["misplaced"] == 0


@pytest.mark.transports("host", "sim-mmap")
@pytest.mark.parametrize("element", ["sink", "src"])
def test_a_lasting_lack_of_fds_on_either_side_ends_the_consumer_that_keeps_frames(lab, element):
    producer = lab.producer("limit=0 cheap=true", "max-stall-ms=-1", caps=lab.caps(*BIG))
    source = "delivery=lossless io-mode=import max-held=64"
    consumer = lab.join(producer, source, "cheap=true hold=-1")
    step(producer, [consumer], 2)
    consumer.expects_errors = True
    with usage.no_new_fds(producer if element == "sink" else consumer):
        producer.allow(40)
        require_error_from(consumer, "src", "ulimit -n", *["evicted"] * (element == "sink"))


@pytest.mark.transports(*NO_GPU)
def test_a_producer_with_no_fd_for_a_newcomer_serves_the_others_and_recovers(lab):
    producer = lab.producer("limit=0")
    early = lab.join(producer, "delivery=lossless")
    step(producer, [early], 10)
    with usage.no_new_fds(producer):
        newcomer = lab.consumer("reconnect=on-error")
        step(producer, [early], 50)
        assert newcomer.report()["frames"] == 0
    newcomer.wait_for_frames(1)
    require_all_frames(early, 50)
