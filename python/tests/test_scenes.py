import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pinna
import pytest
from conftest import PINNA, command, noise, read

SCENE = "duration = 0.2\n[[source]]\nfile = 'x.wav'\nposition = [1, 2, 0]\n"
ENDLESS = {
    "duration": 5000,
    "sample_rate": 8000,
    "output": {"kind": "microphones"},
    "source": [{"signal": "pink", "position": [1, 0, 0]}] * 3000,
}


def test_a_file_a_dict_and_an_array_give_the_commands_samples():
    x = noise(2, 4000)
    Path("inner").mkdir()
    pinna.write_wav("inner/x.wav", x, 44_100)
    Path("inner/scene.toml").write_text(SCENE)
    command("render", "inner/scene.toml", "-o", "y.wav")
    assert np.array_equal(pinna.render(Path("inner/scene.toml"), threads=1), read("y.wav"))
    for sound in ({"file": Path("x.wav")}, {"signal": (x, 44_100), "name": None}):
        source = {**sound, "position": np.array([1, 2, 0], np.float32), "gain_db": np.int8(0)}
        heard = pinna.render({"duration": np.float64(0.2), "source": (source,)}, folder="inner")
        assert np.array_equal(heard, read("y.wav"))


def test_a_head_that_is_written_again_is_read_again():
    scene = {"output": {"hrtf": "h.sofa", "order": 1}, "source": [{"signal": "click"}]}
    scene["source"][0]["position"] = [0, 1, 0]
    heard = []
    for scale, age in ((1, 100), (1.2, 50)):
        command("decoder", "--scale", scale, "--save-head", "h.sofa")
        os.utime("h.sofa", (time.time() - age,) * 2)
        heard += [pinna.render(scene), pinna.render(scene)]
    assert np.array_equal(*heard[:2]) and not np.array_equal(*heard[1:3])


def test_an_error_has_the_commands_message():
    Path("scene.toml").write_text(SCENE.replace("position", "positon"))
    with pytest.raises(pinna.Error, match="did you mean `position`") as caught:
        pinna.render("scene.toml")
    said = command("render", "scene.toml", "-o", "y.wav", status=1).stderr
    assert said == f"error: {caught.value}\n"
    assert "Usage: pinna render" in command("render", status=2).stderr
    assert command("--version").stdout == f"pinna {pinna.__version__}\n"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"signal": np.ones(9, np.int16)}, "full scale"),
        ({"signal": noise(4800, 2)}, "transpose"),
        ({"signal": [0, np.inf]}, r"source\[0\].signal"),
        ({"signal": np.zeros(0)}, "no samples"),
        ({"signal": ([1.0], 100)}, "sample rate"),
        ({"signal": [1.0], "file": "x.wav"}, "not both"),
        ({"signal": "click", "gain_db": {1}}, r"source\[0\].gain_db: is a set"),
    ],
)
def test_a_bad_source_is_refused_by_name(source, cause):
    with pytest.raises(pinna.Error, match=cause):
        pinna.render({"source": [{**source, "position": [1, 0, 0]}]})


@pytest.mark.parametrize(
    "call",
    [
        "pinna.render(scene)",
        "pinna.sweep(scene, 'set')",
        "pinna.convolve(numpy.ones(10**8, 'f4'), numpy.ones(10**6), threads=1)",
    ],
)
def test_ctrl_c_reaches_a_call_while_other_threads_run(call):
    # The timer could not fire if the call held the GIL.
    program = f"""
import json, numpy, os, pinna, signal, sys, threading
scene = json.load(sys.stdin)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    while True:
        {call}
except KeyboardInterrupt:
    print(pinna.convolve([2], [3])[0, 0])
"""
    words, scene = [sys.executable, "-c", program], json.dumps(ENDLESS)
    assert subprocess.check_output(words, input=scene, text=True, timeout=60) == "6.0\n"


def test_ctrl_c_stops_the_command_and_leaves_no_file():
    source = "[[source]]\nsignal = 'pink'\nposition = [1, 0, 0]\n"
    Path("scene.toml").write_text("duration = 5000\n" + source * 3000)
    words = [PINNA, "render", "scene.toml", "-o", "y.wav"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as render:
        while len(os.listdir()) < 2 and render.poll() is None:
            time.sleep(0.01)
        render.send_signal(signal.SIGINT)
        assert "interrupted" in render.communicate(timeout=60)[1]
    assert render.returncode == 1 and os.listdir() == ["scene.toml"]


def test_a_forked_child_does_not_wait_for_its_parents_threads():
    program = """
import os, pinna, signal
scene = {"output": {"kind": "microphones"}, "source": [{"signal": "click", "pan": 0}]}
first = pinna.render(scene, threads=2)
if os.fork() == 0:
    signal.alarm(30)
    os._exit(int((pinna.render(scene, threads=2) != first).any()))
print(os.wait()[1])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\n"


def test_a_response_its_stems_and_its_room_are_the_commands():
    Path("room.toml").write_text("""sample_rate = 16000
        room = { size = [6, 5, 3], rt60 = 0.3 }
        listener.position = [4, 2, 1.2]
        output = { kind = 'ambisonics', order = 1 }
        source = [
            { signal = 'click', position = [2, 3, 1.5] },
            { signal = 'click', position = [1, 1, 2], name = 'far' },
        ]""")
    for name, source, plain, parts in [
        ("rir", ["far"], pinna.rir, pinna.rir_parts),
        ("render", [], pinna.render, pinna.render_parts),
    ]:
        words = [name, "room.toml", "-o", "h.wav", "--stems", "--json"]
        summary = json.loads(command(*words, *(f"--source={own}" for own in source)).stdout)
        found = parts("room.toml", *source)
        assert np.array_equal(plain("room.toml", *source), read("h.wav"))
        assert np.array_equal(found.audio, read("h.wav")) and found.room == summary["room"]
        assert list(found.stems) == ["direct", "early", "late"]
        for stem, samples in found.stems.items():
            assert np.array_equal(samples, read(f"h.{stem}.wav"))


def test_a_switch_falls_back_on_the_case_called_default():
    def heard(value):
        sounds = [{"name": name, "signal": name, "duration": 0.01} for name in ("click", "tone")]
        event = {"name": "step", "by": "floor", "switch": {"wood": "click", "default": "tone"}}
        source = {"event": "step", "pan": 0, "set": {"floor": value}}
        return pinna.render({"sound": sounds, "event": [event], "source": [source]})

    assert np.array_equal(heard("ice"), heard("default"))
    assert not np.array_equal(heard("ice"), heard("wood"))


def test_a_source_is_asked_for_by_name():
    with pytest.raises(pinna.Error, match="give the `name`"):
        pinna.rir({"source": [{"position": [1, 0, 0]}]}, 0)
