import csv
import hashlib
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pinna
import pinna.dask
import pyloudnorm
import pytest
import tomllib
from conftest import ROOT, command, contents, error_db, noise, read
from distributed import Client, LocalCluster
from scipy.signal import butter, correlate, resample_poly, sosfiltfilt

STEMS = ("direct", "early", "late")
EXPERIMENT = """sample_rate = 16000
output = { kind = "microphones", positions = [[0, 0, 0], [0, 0.1, 0]] }
sweep.count = 5
[[source]]
signal = "pink"
duration = { uniform = [0.5, 1], column = "seconds" }
position = { uniform = [[1, -1, 0], [3, 1, 0]], column = ["x", "y", "z"] }
[[source]]
file = { choice = "clip-*.wav" }
position = [0, 1, 0]
"""


@pytest.fixture
def experiment():
    for seed in (0, 1):
        pinna.write_wav(f"clip-{seed}é.wav", 0.1 * noise(999, seed=seed), 16_000)
    Path("study.toml").write_text(EXPERIMENT)
    return "study.toml"


def index(folder):
    with open(f"{folder}/index.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_items_the_archive_and_the_files_agree(experiment):
    command("sweep", experiment, "-o", "files")
    assert pinna.sweep(pinna.Experiment(experiment, format="hdf5"), "archive")["made"] == 5
    assert sorted(os.listdir("archive")) == ["data.h5", "index.csv", "manifest", "manifest.toml"]
    items = pickle.loads(pickle.dumps(pinna.Experiment(experiment)))
    with h5py.File("archive/data.h5") as archive:
        rows = zip(items, index("files"), index("archive"), strict=True)
        for item, row, archived in rows:
            dataset = archive[archived["dataset"]]
            assert np.array_equal(item.audio, read(f"files/{row['file']}"))
            assert np.array_equal(item.audio, dataset) and dataset.attrs["sample_rate"] == 16_000
            assert np.array_equal(item.audio, pinna.render(items.scene(item.index)))
            for name, value in {**item.parameters, **item.measured}.items():
                column = archive["index"][name]
                assert (column.asstr() if isinstance(value, str) else column)[item.index] == value
                assert type(value)(row[name]) == value
        manifest = tomllib.loads(archive.attrs["manifest"])["manifest"]
    assert manifest["version"] == pinna.__version__ and manifest["inputs"]
    for name, digest in manifest["inputs"].items():
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() == digest
    assert items[-1].index == 4
    with pytest.raises(IndexError):
        items[5]


def test_failed_items_raise_after_the_rest_are_written():
    source = {"signal": "click", "position": [1, 0, 0], "gain_db": {"grid": [0, 999, -6]}}
    with pytest.raises(pinna.ItemsFailed, match=r"item 1: source\[0\].gain_db") as caught:
        pinna.sweep({"output": {"kind": "microphones"}, "source": [source]}, "set")
    assert pickle.loads(pickle.dumps(caught.value)).outcome["made"] == 2
    assert [row["file"] for row in index("set")] == ["000000.wav", "", "000002.wav"]
    with pytest.raises(pinna.ItemsFailed):
        pinna.sweep({"sweep": {"format": "hdf5"}, "source": [source]}, "archive")
    with h5py.File("archive/data.h5") as archive:
        peaks, errors = archive["index/peak_db"][:], archive["index/error"][:]
    assert np.isnan(peaks[1]) and peaks[2] == pytest.approx(peaks[0] - 6, abs=1e-4)
    assert [bool(error) for error in errors] == [False, True, False]


def test_the_listening_test_is_aligned_and_matched():
    path = ROOT / "experiments/listening-test.toml"
    command("sweep", path, "-o", "set")
    rows, plain = index("set"), pinna.Experiment(path)
    assert [row["label"] for row in rows] == ["order-1", "order-3", "order-5", "reference"]
    sounds = [read(f"set/{row['file']}") for row in rows]
    loudness = [pyloudnorm.Meter(48_000).integrated_loudness(sound.T) for sound in sounds]
    assert np.ptp(loudness) < 0.02 and np.allclose(loudness, -26, atol=0.1, rtol=0)
    # Above its cut-off MagLS gives up the phase, so only the bass has a time to compare.
    low = butter(4, 600, fs=48_000, output="sos")
    bass = [sosfiltfilt(low, sound) for sound in sounds]
    for at, (row, sound) in enumerate(zip(rows, sounds, strict=True)):
        gain = 10 ** (float(row["gain_db"]) / 20)
        assert np.allclose(sound, gain * pinna.render(plain.scene(at)), rtol=0, atol=1e-7)
        assert np.abs(sound).max() < 1
        for own, reference in zip(bass[at], bass[3], strict=True):
            likeness = resample_poly(correlate(own, reference[100:-100], "valid"), 8, 1)
            assert abs(np.argmax(likeness) / 8 - 100) <= 1, row["label"]


def test_random_rooms_keep_their_bounds_and_their_index_is_true():
    command("examples", "--experiments", "-o", ".")
    path = "random-rooms.toml"
    rooms = pinna.Experiment(path, count=2000)
    for scene in map(rooms.scene, range(2000)):
        size, array = np.array(scene["room"]["size"]), np.array(scene["listener"]["position"])
        source = np.array(scene["source"][0]["position"])
        assert min(*array, *(size - array)) >= 0.6 and min(*source, *(size - source)) >= 0.5
        assert np.linalg.norm(source - array) >= 1 and 1 <= source[2] <= 2

    command("sweep", path, "-o", "rooms", "--count", 6)
    command("sweep", path, "-o", "archive", "--count", 2, "--format", "hdf5")
    for row in index("rooms"):
        file = f"rooms/{row['file']}"
        analysis = json.loads(command("analyze", file, "--json").stdout)
        assert analysis["bands_hz"][3:5] == [500, 1000] and analysis["sample_rate"] == 16_000
        times = [channel["t30_s"][3:5] for channel in analysis["channels"]]
        assert len(times) == 4 and float(row["rt60_s"]) == pytest.approx(np.mean(times), rel=1e-12)
        assert float(row["rt60_seats_s"]) == pytest.approx(float(row["rt60_target_s"]), rel=0.05)
        direct, *rest = (read(file.replace(".wav", f".{stem}.wav")) for stem in STEMS)
        assert error_db(direct + sum(rest), read(file)) < -120
        ratio = np.sum(direct**2) / np.sum(sum(rest) ** 2)
        assert float(row["drr_db"]) == pytest.approx(10 * np.log10(ratio), abs=1e-3)
    with h5py.File("archive/data.h5") as archive:
        for stem, samples in rooms[1].stems.items():
            assert np.array_equal(archive[f"{stem}/000001"], read(f"rooms/000001.{stem}.wav"))
            assert np.array_equal(archive[f"{stem}/000001"], samples)
    assert "byte for byte" in command("rir", "rooms/manifest/000005.toml", "-o", "h.wav").stderr


def test_a_cluster_that_loses_a_worker_gives_the_files_of_a_local_run(experiment):
    command("sweep", experiment, "-o", "local", "--count", 60)
    command("sweep", experiment, "-o", "local-archive", "--format", "hdf5")
    loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Without this, the scheduler would still take Dask's usual port for its status pages.
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        workers, killed = client.run(os.getpid), []

        def kill_one(done, total):
            if done == 10:
                held = client.has_what()
                killed.append(max(workers, key=lambda worker: len(held[worker])))
                os.kill(workers[killed[0]], signal.SIGKILL)

        study, address = pinna.Experiment(experiment, count=60), cluster.scheduler_address
        assert pinna.dask.sweep(study, "cluster", address, progress=kill_one)["made"] == 60
        assert killed[0] not in client.nthreads()
        assert pinna.dask.sweep(study, "cluster", client)["kept"] == 60
        words = [experiment, "-o", "archive", "--format", "hdf5", "--scheduler", address]
        subprocess.run([sys.executable, "-m", "pinna.dask", *words], check=True, timeout=120)
    assert contents("cluster") == contents("local")
    assert contents("archive") == contents("local-archive")


@pytest.mark.parametrize("sample_format", ["float", "int24"])
def test_an_lfe_has_no_part_in_the_index(sample_format):
    def clarity(name, layout):
        Path(f"{name}.toml").write_text(
            f"sample_rate = 16000\nsweep = {{ make = 'rir', format = '{sample_format}' }}\n"
            f"output = {{ kind = 'speakers', layout = {layout} }}\n"
            "room = { size = [6, 5, 3], absorption = 0.2, rays = 2000 }\n"
            "listener.position = [2, 2, 1.2]\nsource = [{ position = [4, 2.5, 1.5] }]"
        )
        command("sweep", f"{name}.toml", "-o", name)
        return float(index(name)[0]["c80_db"])

    five = clarity("five", [[30, 0], [-30, 0], [0, 0], [110, 0], [-110, 0]])
    assert clarity("named", "'5.1'") == pytest.approx(five, abs=0.01)
    assert not pinna.rir(pinna.Experiment("named.toml").scene(0))[3].any()
