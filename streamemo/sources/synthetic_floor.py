"""A busy call centre for the demo, spliced from one synthetic voice's turns."""

import itertools
import time
from collections.abc import Iterator, Sequence
from threading import Event

import numpy as np

from streamemo.arrays import Floats
from streamemo.audio.formats import Format
from streamemo.events import CALLER, EndReason
from streamemo.sources.frames import Audio, Close, Emit, Frame, Open
from streamemo.sources.source import Source, SourceKind

TEAMS, QUEUES = ("north", "south", "west"), ("billing", "deliveries", "returns", "sales")
STEP_S = 0.25
HEAD_START_S = 90.0  # played at once, so that the floor is busy from the first look
# How many angry turns each call has, in turn. One or two raise the score, but do not alert.
ANGRY_TURNS = (0, 5, 0, 2, 0, 0, 7, 0, 2, 0, 1)
COLD_CALL = 2  # that one of them ends in cold words
NOISE = 0.0005


class SyntheticFloor(Source):
    def __init__(
        self,
        calm: Sequence[Floats],
        angry: Sequence[Floats],
        cold: Sequence[Floats],
        sample_rate: int,
        n_seats: int,
    ) -> None:
        super().__init__("the synthetic floor", SourceKind.PIPE)
        self._calm, self._angry, self._cold = calm, angry, cold
        self._rate, self._n_seats = sample_rate, n_seats
        self._random, self._numbers = np.random.default_rng(0), itertools.count()

    def run(self, emit: Emit, stop: Event) -> None:
        seats, began_s = [self._seat(seat) for seat in range(self._n_seats)], time.monotonic()
        for step in itertools.count():
            if stop.wait(began_s + step * STEP_S - HEAD_START_S - time.monotonic()):
                return
            emit([frame for seat in seats for frame in next(seat)])

    def _seat(self, seat: int) -> Iterator[list[Frame]]:
        """One call after another, a step at a time."""
        pause_s, n_step = seat * HEAD_START_S / self._n_seats, round(STEP_S * self._rate)
        while True:
            yield from itertools.repeat([], round(pause_s / STEP_S))
            stream = (number := next(self._numbers)) + 1  # it is the only source in its process
            tags = {"agent": str(1001 + seat), "team": TEAMS[seat % len(TEAMS)]}
            tags["queue"] = str(self._random.choice(QUEUES))
            tags["customer"] = f"C-{self._random.integers(10_000, 100_000)}"
            name, audio_format = f"demo-{stream:04}", Format("f32le", self._rate)
            yield [Open(stream, name, self.name, audio_format, name, CALLER, parameters=tags)]
            samples = self._call(number % len(ANGRY_TURNS))
            for at in range(0, len(samples), n_step):
                yield [Audio(stream, samples[at : at + n_step].tobytes())]
            yield [Close(stream, EndReason.HANGUP)]
            pause_s = self._random.uniform(2, 10)

    def _call(self, kind: int) -> Floats:
        """The pauses after the calm turns are the agent's."""
        random = self._random

        def turns(choices: Sequence[Floats], n: int, longest_pause_s: float) -> Iterator[Floats]:
            first = 0 if choices is self._cold else int(random.integers(len(choices)))
            for place in range(first, first + n):
                yield choices[place % len(choices)]
                yield np.zeros(round(random.uniform(0.3, longest_pause_s) * self._rate), np.float32)

        samples = np.concatenate(
            [
                *turns(self._calm, int(random.integers(4, 12)), 5.0),
                *turns(self._angry, ANGRY_TURNS[kind], 1.0),
                *turns(self._cold, len(self._cold) * (kind == COLD_CALL), 2.0),
                *turns(self._calm, int(random.integers(8, 24)), 6.0),
            ]
        )
        return (samples + random.normal(0, NOISE, len(samples))).astype("<f4")
