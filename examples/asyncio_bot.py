"""A voice bot on plain asyncio, which hands an angry caller to a person.

To try it on a mono recording: python examples/asyncio_bot.py call.wav
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable

import numpy as np
import soundfile

import streamemo

MODEL = streamemo.load_model("default")  # one for all calls
MODEL.features.prepare()  # now, so that the first call does not wait for it


async def watch(
    audio: AsyncIterator[bytes],
    sample_rate: int,
    hand_over: Callable[[streamemo.Alert], Awaitable[None]],
) -> None:
    """`audio` is the caller's voice alone, as 16-bit PCM. It returns at the first alert."""
    monitor = streamemo.Monitor(MODEL, sample_rate)  # one for each call
    async for chunk in audio:
        # The chunk that ends an utterance takes some milliseconds, which would stall other calls.
        for event in await asyncio.to_thread(monitor.feed, np.frombuffer(chunk, "<i2")):
            if isinstance(event, streamemo.Alert):
                await hand_over(event)
                return


async def main(path: str) -> None:
    samples, sample_rate = soundfile.read(path, dtype="int16", always_2d=True)

    async def audio() -> AsyncIterator[bytes]:
        for start in range(0, len(samples), size := sample_rate // 50):
            yield samples[start : start + size, 0].tobytes()

    async def hand_over(alert: streamemo.Alert) -> None:
        print(f"Handing the call to a person at {alert.at} s: {alert.text}")  # transfer it here

    await watch(audio(), sample_rate, hand_over)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
