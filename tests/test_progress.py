import logging
import queue
import threading

from pgl_dist import progress as phases


def test_the_innermost_long_phase_says_how_far_it_is(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "pgl_dist")
    with phases.phase("Short"):
        pass
    monkeypatch.setattr(phases, "SECONDS_BETWEEN_LINES", 0.001)
    lines, heard = [], threading.Semaphore(0)

    def hear(_, phase):
        lines.append(str(phase))
        heard.release()

    monkeypatch.setattr(phases.log, "info", hear)
    with phases.phase("Outer"), phases.phase("Inner", 8) as inner:
        inner.advance(2)
        while sum(line.startswith("Inner: 25% after") for line in lines) < 5:
            assert heard.acquire(timeout=60)
        assert all(line.startswith("Inner") for line in lines[-3:])
    assert "Short" not in caplog.text


def test_a_long_phase_speaks_for_the_short_ones_inside_it(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "pgl_dist")
    monkeypatch.setattr(phases, "SECONDS_BETWEEN_LINES", 0.001)
    monkeypatch.setattr(phases.Phase, "seconds", property(lambda this: this.name == "Parts"))
    lines = queue.Queue()
    monkeypatch.setattr(phases.log, "info", lambda _, phase: lines.put(str(phase)))
    with phases.phase("Parts", 2) as parts, phases.phase("One part"):
        for _, share in zip(parts.counting("ab"), ("0%", "50%"), strict=False):
            while not (line := lines.get(timeout=60)).startswith(f"Parts: {share}"):
                assert line.startswith("Parts")
