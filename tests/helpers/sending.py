"""Drives a destination by hand, under a clock that the test moves."""

import time
from contextlib import contextmanager

from triage.service.delivery.dispatcher import opened_sender

HOSTILE = (
    "<!channel> @here <@U024BE7LH> <at>Lead</at> &lt;!everyone&gt; [pay](https://evil.example) "
    "![x](//evil.example/p.png) www.evil.example <img src=x> `a` *b* \u202e\r\nBcc: x@evil.example"
)
LIVE_MARKUP = ("<!", "<@", "<at", "@here", "&lt;!", "](", "evil.example", "<img", "\u202e", "\nBcc")


class Clock:
    def __init__(self, monkeypatch):
        self.ahead, real = 0, time.time
        monkeypatch.setattr(time, "time", lambda: real() + self.ahead)


@contextmanager
def sending(workspace, clock, name=None):
    """Gives a function that lets so many seconds pass, looking for work as a server would."""
    (own,) = (d for d in workspace.config.destinations if name in (None, d.name))
    with opened_sender(workspace, own) as (sender, _):

        def wait(seconds=0):
            for step in (0, seconds):
                clock.ahead += step
                while sender.send():
                    pass

        yield wait
