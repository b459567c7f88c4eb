"""Send each caller's voice to streamemo through Asterisk's ARI. docs/asterisk.md has the rest."""

import asyncio
import contextlib
import json
import os
import socket

import httpx2
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

ASTERISK, MONITOR, APP = "127.0.0.1:8088", "127.0.0.1:9000", "streamemo"
LOGIN = "streamemo", os.environ["ARI_PASSWORD"]
NO_CDR = "CDR_PROP(disable)"
RTP_HEADER_BYTES = 12
POLL_S, RETRY_S = 0.5, 3.0


async def tap(ari: httpx2.AsyncClient, caller: str, call: str) -> None:
    """Until the caller hangs up."""
    snoop, media = f"{call}-snoop", f"{call}-media"
    made = await ari.post(f"/channels/{caller}/snoop/{snoop}", params={"app": APP, "spy": "in"})
    if made.is_error:  # it has one already, if this is another agent after a transfer
        return
    with socket.socket(type=socket.SOCK_DGRAM) as rtp:
        rtp.bind(("127.0.0.1", 0))
        rtp.setblocking(False)
        wanted = {"app": APP, "channelId": media, "format": "ulaw"}
        wanted["external_host"] = "{}:{}".format(*rtp.getsockname())
        await ari.post("/channels/externalMedia", params=wanted, json={"variables": {NO_CDR: "1"}})
        await ari.post(f"/channels/{snoop}/variable", params={"variable": NO_CDR, "value": "1"})
        await ari.post(f"/bridges/{call}")
        relaying, is_bridged = asyncio.create_task(relay(rtp, call)), False
        while (await ari.get(f"/channels/{snoop}")).is_success:
            if not is_bridged:  # it fails until both channels have reached our application
                both = {"channel": f"{snoop},{media}"}
                is_bridged = (await ari.post(f"/bridges/{call}/addChannel", params=both)).is_success
            await asyncio.sleep(POLL_S)
        relaying.cancel()
        await asyncio.wait([relaying])
    await ari.delete(f"/channels/{media}")
    await ari.delete(f"/bridges/{call}")


async def relay(rtp: socket.socket, call: str) -> None:
    """It connects again if the monitor goes away."""
    url = f"ws://{MONITOR}/?format=mulaw&role=caller&call={call}"
    while True:
        with contextlib.suppress(OSError, WebSocketException):
            async with connect(url, proxy=None) as monitor:
                while packet := await asyncio.get_running_loop().sock_recv(rtp, 2048):
                    await monitor.send(packet[RTP_HEADER_BYTES:])
        await asyncio.sleep(RETRY_S)


async def main() -> None:
    taps: set[asyncio.Task[None]] = set()
    events = f"ws://{':'.join(LOGIN)}@{ASTERISK}/ari/events?app={APP}&subscribeAll=true"
    async with (
        httpx2.AsyncClient(base_url=f"http://{ASTERISK}/ari", auth=LOGIN, trust_env=False) as ari,
        connect(events, proxy=None) as messages,
    ):
        print("waiting for calls", flush=True)
        async for message in messages:
            event = json.loads(message)
            if event["type"] == "ChannelUserevent" and event["eventname"] == APP:
                given = event["userevent"]
                taps.add(task := asyncio.create_task(tap(ari, given["caller"], given["call"])))
                task.add_done_callback(taps.discard)


if __name__ == "__main__":
    asyncio.run(main())
