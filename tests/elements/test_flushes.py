"""A frame that a consumer's own pipeline throws away is counted, and its gap is marked."""

import random

import pytest

from harness import QUICK, require_losses_counted, step

pytestmark = pytest.mark.transports("host")


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("delivery", ["lossless", "latest"])
def test_the_frame_that_a_flush_interrupts_is_counted_and_marked(lab, delivery):
    producer = lab.producer("limit=0 num-buffers=5")
    consumer = start_with_two_frames(lab, producer, f"delivery={delivery}")
    producer.allow(3)
    consumer.wait_for_stat("received", 3)
    consumer.wait_until(lambda: consumer.get("pass", "stats")["num-buffers"] == 3, "the push")
    assert consumer.command("flush", element="src")
    assert consumer.stats()["dropped"] == 1
    consumer.allow(-1)
    producer.allow(-1)
    consumer.wait_for_eos()
    assert consumer.numbers == [0, 1, 3, 4]
    require_losses_counted(consumer, 5)


def test_the_gap_is_marked_when_a_flush_empties_a_queue_downstream(lab):
    producer = lab.producer("limit=0 num-buffers=8")
    consumer = start_with_two_frames(lab, producer, "delivery=lossless", "queue name=pass")
    producer.allow(6)
    consumer.wait_until(lambda: consumer.get("pass", "current-level-buffers") == 3, "the queue")
    assert consumer.command("flush", element="src")
    consumer.allow(-1)
    producer.allow(-1)
    consumer.wait_for_eos()
    assert consumer.numbers == [0, 1, 6, 7]
    assert consumer.report()["unmarked-gaps"] == 0


def start_with_two_frames(lab, producer, source, via="identity name=pass"):
    """The consumer's sink then takes no more."""
    producer.allow(1)
    consumer = lab.join(producer, source, "record=true limit=2", via=via)
    consumer.wait_for_frames(1)
    step(producer, [consumer], 2)
    return consumer


@pytest.mark.sanitize
@pytest.mark.parametrize("seed", range(4))
def test_every_frame_is_received_or_dropped_under_random_flushes_pauses_and_joins(lab, seed):
    dice = random.Random(seed)
    producer = lab.producer("limit=1", "max-stall-ms=-1")
    published = 1
    first_frames = {}

    def let_everyone_catch_up():
        for consumer in first_frames:
            consumer.set_state("playing")
        producer.wait_for_stat("published", published)

    def join():
        let_everyone_catch_up()
        delivery = "latest" if len(first_frames) == 1 else "lossless"
        options = f"io-mode={dice.choice(['copy', 'import'])} buffer-size={dice.randint(1, 4)}"
        consumer = lab.join(producer, f"delivery={delivery} {options}", "sleep-us=300")
        consumer.wait_for_frames(1)
        first_frames[consumer] = published - 1  # a consumer starts with the newest frame

    for _ in range(3):
        join()
        for _ in range(40):
            consumer = dice.choice(list(first_frames))
            published += dice.randrange(4)
            producer.allow(published)
            match dice.choice(["flush", "flush", "paused", "playing", "change pace"]):
                case "flush":
                    consumer.command("flush", element="src")
                case "change pace":
                    # A sink that stood still could hold the preroll lock against a state change.
                    consumer.set("check", "sleep-us", dice.choice([0, 300, 5000]))
                case state:
                    consumer.set_state(state)

    let_everyone_catch_up()
    producer.end_stream()
    for consumer, first in first_frames.items():
        consumer.wait_for_eos()
        require_losses_counted(consumer, published - first)
