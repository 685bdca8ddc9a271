import logging
import threading

from pgl_dist import phases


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
