"""Who gets the names cudaipcsink and cudaipcsrc."""

import subprocess

import pytest

from harness import quoted, require_all_frames


def load_early(lab, way):
    if way == "tracer":
        return {"env": {"GST_TRACERS": "cudaipc"}}
    return {"env": {}, "args": [f"--gst-plugin-load={lab.runtime.plugin}"]}


def exchange_by_plain_names(lab, **how):
    """cudaupload loads nvcodec as the pipeline is parsed, which is when it takes names back."""
    address = f"address={quoted(lab.address)}"
    source = lab.stampsrc("num-buffers=5", lab.caps(cuda=False))
    producer = lab.process("producer", plugins="both", **how)
    producer.launch(f"{source} ! cudaupload ! cudaipcsink name=sink {address} wait-for-clients=1")
    consumer = lab.process("consumer", plugins="both", **how)
    consumer.launch(
        f"cudadownload name=download cudaipcsrc name=src {address} delivery=lossless ! download. "
        "download. ! video/x-raw ! stampsink name=check"
    )
    consumer.wait_for_eos()
    require_all_frames(consumer, 5)
    assert consumer.stats()["protocol"] == "cudaipc-1"


@pytest.mark.transports("sim-mmap", "gpu-mmap")
@pytest.mark.parametrize("way", ["tracer", "plugin-load"])
def test_an_early_load_takes_the_names_from_nvcodec_on_a_warm_registry(lab, way):
    exchange_by_plain_names(lab, **load_early(lab, way))


@pytest.mark.transports("sim-mmap")
@pytest.mark.parametrize(
    ("way", "scanner"), [("tracer", "yes"), ("tracer", "no"), ("plugin-load", "yes")]
)
def test_an_early_load_takes_the_names_on_a_cold_registry(lab, way, scanner):
    how = load_early(lab, way)
    registry = lab.folder / "registry.bin"
    how["env"] |= {
        "GST_REGISTRY": str(registry),
        "GST_REGISTRY_UPDATE": "yes",
        "GST_REGISTRY_FORK": scanner,
    }
    exchange_by_plain_names(lab, **how)  # the consumer finds the registry that the producer left
    assert registry.exists()


@pytest.mark.transports("sim-mmap")
def test_the_numbered_names_are_ours_with_no_early_load(lab):
    source = lab.stampsrc("limit=1", lab.caps(cuda=False))
    producer = lab.process(plugins="both").launch(f"{source} ! cudaupload ! {lab.sink()}")
    consumer = lab.consumer(via="cudadownload", plugins="both")
    consumer.wait_for_frames(1)
    assert producer.stats()["consumers"][0]["protocol"] == "cudaipc-1"


@pytest.mark.transports("host")
def test_the_plain_names_work_with_no_driver_and_no_settings_but_the_address(lab):
    address = f"address={quoted(lab.address)}"
    producer = lab.process().launch(f"videotestsrc is-live=true ! cudaipcsink name=sink {address}")
    consumer = lab.process().launch(f"cudaipcsrc name=src {address} ! videoconvert ! fakesink")
    consumer.wait_for_stat("received", 3)
    assert producer.stats()["transport"] == "host"


@pytest.mark.transports("host")
@pytest.mark.parametrize("suffix", ["", "2"], ids=["plain", "numbered"])
@pytest.mark.parametrize(
    ("element", "stock_properties"),
    [
        ("cudaipcsink", ["ipc-mode"]),
        ("cudaipcsrc", ["io-mode", "connection-timeout", "buffer-size", "processing-deadline"]),
    ],
    ids=["sink", "src"],
)
def test_gst_inspect_shows_the_elements_fully_with_no_driver(
    lab, element, stock_properties, suffix
):
    command = ["gst-inspect-1.0", element + suffix]
    shown = subprocess.check_output(command, env=lab.environment(), text=True, timeout=60)
    for word in ("memory:CUDAMemory", "address", "cuda-device-id", "ipc-stats", *stock_properties):
        assert word in shown
