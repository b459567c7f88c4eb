"""Have a server transcribe passages, through the OpenAI-style audio API. No URL is ever shown."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import httpx2
import msgspec

from streamemo.clips.encoding import to_wav
from streamemo.errors import StreamemoError
from streamemo.words.passages import Passage

KEY_VARIABLE = "STREAMEMO_WORDS_KEY"
PATH = "/audio/transcriptions"
CONNECT_S, ANSWER_S, RETRY_S = 3.0, 20.0, 0.5
LARGEST_ANSWER_BYTES = 100_000
_ADVICE = {
    400: "check --words-model and --words-language",
    401: f"check {KEY_VARIABLE}",
    403: f"check {KEY_VARIABLE}",
    404: "check --words-server and --words-model",
}


class _Temporary(StreamemoError):
    """Trying again may help."""


class _Answer(msgspec.Struct):
    text: str


def transcription_url(address: str) -> httpx2.URL:
    """From a server's address alone, its API's base, or the whole URL."""
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise StreamemoError("--words-server takes a URL such as http://HOST:8000/v1")
    return url.copy_with(path=(url.path.rstrip("/").removesuffix(PATH) or "/v1") + PATH)


class ServerTranscriber:
    def __init__(self, address: str, model: str, language: str) -> None:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        headers = {"User-Agent": "streamemo"} | ({"Authorization": f"Bearer {key}"} if key else {})
        timeout = httpx2.Timeout(ANSWER_S, connect=CONNECT_S)
        self._client = httpx2.Client(headers=headers, timeout=timeout)
        self._url = transcription_url(address)
        self._fields = {"model": model, "language": language, "response_format": "json"}

    def __call__(self, passages: Sequence[Passage]) -> list[str | StreamemoError]:
        with ThreadPoolExecutor(len(passages) or 1) as pool:
            return list(pool.map(self._transcribe, passages))

    def _transcribe(self, passage: Passage) -> str | StreamemoError:
        wav = to_wav([passage.samples], passage.sample_rate)
        try:
            try:
                return self._post(wav)
            except _Temporary:
                time.sleep(RETRY_S)
                return self._post(wav)
        except StreamemoError as error:
            return StreamemoError(f"the transcription server {error}")

    def _post(self, wav: bytes) -> str:
        files, body = {"file": ("speech.wav", wav, "audio/wav")}, b""
        deadline_s = time.monotonic() + ANSWER_S
        try:
            with self._client.stream("POST", self._url, data=self._fields, files=files) as answer:
                if (status := answer.status_code) != 200:
                    kind = _Temporary if status >= 500 or status == 429 else StreamemoError
                    raise kind("; ".join(filter(None, (f"answered {status}", _ADVICE.get(status)))))
                for part in answer.iter_bytes():
                    body += part
                    if len(body) > LARGEST_ANSWER_BYTES or time.monotonic() > deadline_s:
                        raise StreamemoError("gave an answer that did not end")
            return msgspec.json.decode(body, type=_Answer).text
        except httpx2.ReadTimeout:
            raise StreamemoError(f"did not answer within {ANSWER_S:g} s") from None
        except httpx2.HTTPError as error:
            raise _Temporary(f"cannot be reached ({type(error).__name__})") from None
        except ValueError:
            raise StreamemoError("answered with no transcript; check --words-server") from None
