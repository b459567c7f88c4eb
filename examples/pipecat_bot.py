"""A Pipecat processor that hands an angry caller to a person.

To try it on a mono recording: python examples/pipecat_bot.py call.wav
"""

import asyncio
import sys

import numpy as np
import soundfile
from pipecat.frames.frames import Frame, InputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.workers.runner import WorkerRunner

import streamemo

MODEL = streamemo.load_model("default")  # one for all calls
MODEL.features.prepare()  # now, so that the first call does not wait for it


class AngerWatch(FrameProcessor):
    """Put one straight after `transport.input()`, and give it an `on_anger` handler."""

    def __init__(self) -> None:
        super().__init__()
        self._monitor: streamemo.Monitor | None = None
        self._register_event_handler("on_anger")

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        await self.push_frame(frame, direction)  # first, so that the bot does not wait for us
        if isinstance(frame, InputAudioRawFrame):
            self._monitor = self._monitor or streamemo.Monitor(MODEL, frame.sample_rate)
            samples = np.frombuffer(frame.audio, "<i2")[:: frame.num_channels]
            for event in await asyncio.to_thread(self._monitor.feed, samples):
                if isinstance(event, streamemo.Alert):
                    await self._call_event_handler("on_anger", event)


async def main(path: str) -> None:
    samples, sample_rate = soundfile.read(path, dtype="int16", always_2d=True)
    watch = AngerWatch()
    # In a real bot: Pipeline([transport.input(), watch, stt, ..., tts, transport.output()])
    worker = PipelineWorker(Pipeline([watch]))

    @watch.event_handler("on_anger")
    async def hand_over(_: AngerWatch, alert: streamemo.Alert) -> None:
        print(f"Handing the call to a person at {alert.at} s: {alert.text}")  # transfer it here
        await worker.cancel()

    for start in range(0, len(samples), size := sample_rate // 50):
        audio = samples[start : start + size, 0].tobytes()
        await worker.queue_frame(InputAudioRawFrame(audio, sample_rate, num_channels=1))
    await worker.stop_when_done()
    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
