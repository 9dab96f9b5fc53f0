"""Assertions that many tests share."""


def require_all_frames(consumer, count, first=0, element="check"):
    """Exactly these frames came, in order, whole, and each under its own offset."""
    report = consumer.report(element)
    wanted = {"frames": count, "first": first, "last": first + count - 1}
    wanted |= dict.fromkeys(("wrong", "misplaced", "missing", "backwards", "changed"), 0)
    assert {name: report[name] for name in wanted} == wanted, report["problem"]


def require_losses_counted(consumer, published):
    """A consumer that was there from start to end can account for every frame."""
    report, stats = consumer.report(), consumer.stats()
    assert stats["received"] == report["frames"]
    assert stats["received"] + stats["dropped"] + stats["skipped"] == published
    assert report["wrong"] == report["misplaced"] == report["backwards"] == 0
    assert report["unmarked-gaps"] == 0


def require_words(text, *words):
    missing = [word for word in words if word.lower() not in text.lower()]
    assert not missing, f"{missing} not in: {text}"
