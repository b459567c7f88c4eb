import concurrent.futures
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import librosa
import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file
from scipy import special

from streamemo.features.encoder import Encoder
from streamemo.features.whisper import graph, weights
from streamemo.files import cache_folder
from tests.helpers import RATE, free_port, heard, of_type, parse, refusal, run


@pytest.fixture(scope="module")
def tensors(default):
    return weights.load_weights()


def reference(tensors, samples):
    """Whisper's layers, written plainly."""
    power = np.abs(librosa.stft(samples, n_fft=200, hop_length=80, center=False)).T ** 2
    mel = power[: len(power) // 4 * 4].astype(float) @ graph.mel_filters(RATE)
    mel *= graph.MEAN_POWER / mel.mean()
    x = (np.log10(np.maximum(mel, mel.max() / 10**graph.DECADES)) + 4) / 4

    def gelu(x):
        return x * special.ndtr(x)

    def dense(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

    def standard(x):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)

    def halved(x):
        return (x[::2] + x[1::2]) / 2

    def norm(x, name):
        return standard(x) * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def attention(x, layer):
        x = norm(x, f"{layer}.self_attn_layer_norm")
        q, k, v = (
            dense(x, f"{layer}.self_attn.{p}_proj").reshape(-1, 6, 64).swapaxes(0, 1) for p in "qkv"
        )
        mixed = special.softmax(q @ k.swapaxes(1, 2) / 8, axis=2) @ v
        return dense(mixed.swapaxes(0, 1).reshape(-1, 384), f"{layer}.self_attn.out_proj")

    for name, stride in (("conv1", 1), ("conv2", 2)):
        padded = np.pad(x, ((1, 1), (0, 0)), "edge")
        taps = (padded[n : n + len(x)] @ tensors[f"{name}.weight"][:, :, n].T for n in range(3))
        x = gelu(sum(taps) + tensors[f"{name}.bias"])[::stride]
    convolved = x
    x = x + tensors["embed_positions.weight"][: len(x)]
    x = x + attention(x, "layers.0")
    first = gelu(dense(norm(x, "layers.0.final_layer_norm"), "layers.0.fc1"))
    x = halved(x + dense(first, "layers.0.fc2"))
    attended = x + attention(x, "layers.1")
    second = gelu(dense(norm(attended, "layers.1.final_layer_norm"), "layers.1.fc1"))
    hidden = np.hstack([halved(first), second])
    states = np.hstack([halved(convolved), standard(x), standard(attended)])
    return states, np.hstack([hidden.mean(0), hidden.max(0)])


@pytest.mark.parametrize(("quantised", "tolerance"), [(False, 1e-3), (True, 0.12)])
def test_the_graph_matches_a_plain_reference(tensors, speech, quantised, tolerance):
    samples = speech[12000:26000]
    encoder = Encoder(graph.build_graph(tensors, RATE, quantised=quantised), RATE)
    outputs = encoder(librosa.util.frame(samples, frame_length=200, hop_length=80, axis=0))
    for ours, expected in zip(outputs, reference(tensors, samples), strict=True):
        assert np.linalg.norm(ours - expected) < tolerance * np.linalg.norm(expected)


def test_no_pair_of_products_can_overflow_on_a_cpu_without_vnni(tensors):
    constants = onnx.load_from_string(graph.build_graph(tensors, RATE)).graph.initializer
    matrices = [
        onnx.numpy_helper.to_array(c) for c in constants if c.data_type == onnx.TensorProto.INT8
    ]
    assert len(matrices) == 9
    assert 2 * 255 * max(int(np.abs(matrix).max()) for matrix in matrices) < 2**15


@pytest.fixture
def offline(tmp_path):
    """Empty caches, and a hub at a port where nothing listens."""
    hub = f"http://127.0.0.1:{free_port()}"
    return {
        "STREAMEMO_CACHE": str(tmp_path / "cache"),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_ENDPOINT": hub,
    }


def test_with_no_network_it_names_both_ways_out(offline, call):
    message = refusal("listen", call, env=offline)
    assert "--encoder-dir" in message
    assert "--model classic" in message


def save(tensors, folder):
    folder.mkdir()
    save_file(
        {f"model.encoder.{n}": tensor for n, tensor in tensors.items()}, folder / weights.FILE
    )


def test_a_folder_serves_concurrent_starts_and_later_ones_need_nothing(
    tensors, offline, call, tmp_path
):
    save(tensors, folder := tmp_path / "whisper")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = list(
            pool.map(lambda _: run("listen", call, "--encoder-dir", folder, env=offline), range(2))
        )
    shutil.rmtree(folder)
    for done in (*runs, run("listen", call, env=offline)):
        assert of_type(parse(done.stdout), "utterance")


def test_other_weights_are_refused(tensors, offline, call, tmp_path):
    save(tensors | {"conv1.bias": tensors["conv1.bias"] + 1}, tmp_path / "whisper")
    assert "checksum" in refusal("listen", call, "--encoder-dir", tmp_path / "whisper", env=offline)


def test_a_damaged_cache_is_made_again(tensors, offline, call, tmp_path):
    save(tensors, folder := tmp_path / "whisper")
    shutil.copytree(cache_folder(), tmp_path / "cache", ignore=shutil.ignore_patterns("features"))
    before = heard(parse(run("listen", call, env=offline).stdout))
    (cached,) = (tmp_path / "cache").glob("*.onnx")
    with cached.open("r+b") as file:
        file.seek(cached.stat().st_size // 2)
        file.write(bytes(50_000))
    assert "--encoder-dir" in refusal("listen", call, env=offline)
    assert heard(parse(run("listen", call, "--encoder-dir", folder, env=offline).stdout)) == before


def test_the_download_names_its_revision(offline, call):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            paths.append(self.path)
            self.send_error(404)

    paths = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        run("listen", call, env=offline | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"})
        hub.shutdown()
    assert re.fullmatch(r"/openai/whisper-tiny/resolve/[0-9a-f]{40}/model.safetensors", paths[0])
