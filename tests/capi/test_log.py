"""The library's log, as the CUDAIPC_LOG variable shows it."""

import pytest

from harness import require_words

pytestmark = pytest.mark.transports("host")


def lines(process, level, category):
    return "\n".join(
        line for line in process.stderr.splitlines() if f" {level} {category}: " in line
    )


@pytest.mark.sanitize
def test_connections_refusals_evictions_and_failed_reconnects_are_logged_with_their_reasons(lab):
    log = {"CUDAIPC_LOG": "info"}
    stalled = lab.consumer("delivery=lossless buffer-size=1", "limit=0", env=log)
    stalled.wait_until(lambda: "Start the producer" in stalled.stderr, "a failed attempt")
    producer = lab.producer("limit=0", "max-clients=1 max-stall-ms=10", env=log)
    producer.wait_for_clients(1)
    refused = lab.consumer("reconnect=on-error", env=log)
    refused.wait_until(lambda: refused.seen("warning"), "the refusal")
    refused.finish()
    stalled.expects_errors = True
    producer.allow(10)
    producer.wait_for_stat("evicted", 1)
    producer.finish()
    stalled.finish()
    require_words(lines(producer, "info", "producer"), "Listening", "Accepted", "Disconnected")
    require_words(lines(producer, "warning", "producer"), "max-clients", "Evicted", "max-stall-ms")
    require_words(lines(stalled, "info", "consumer"), f"Connected to process {producer.pid}")
    require_words(lines(refused, "warning", "consumer"), "Reconnecting", "max-clients")
    assert " debug " not in producer.stderr


@pytest.mark.parametrize(
    ("value", "shown"), [(None, ""), ("consumer:debug", ""), ("loud", "CUDAIPC_LOG is ignored")]
)
def test_only_what_the_variable_asks_for_is_printed(lab, value, shown):
    producer = lab.producer("num-buffers=1", env={"CUDAIPC_LOG": value} if value else None)
    producer.finish_at_eos()
    assert shown in producer.stderr
    assert len(producer.stderr.splitlines()) == bool(shown)
