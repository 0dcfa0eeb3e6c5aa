#!/usr/bin/env python3
"""Times pinna's whole mix beside OpenAL Soft, and writes reports/engine.md. Linux only.

Both render looping noises that orbit the listener with Doppler, in blocks of 256 frames on one core.
Debian 12's OpenAL Soft has no third-order mode; for the fastest release tried:
    micromamba create -y -p DIR -c conda-forge openal-soft=1.24.3
It needs a C compiler, numpy and scipy, and builds pinna unless --pinna names one.
"""

import argparse
import datetime
import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from convolution import RATE, Missing, call
from convolution_report import ROOT, Row, compare, table, write_report
from scipy.io import wavfile

SOURCES, SECONDS, CROWD = 256, 5, 10_000
# Seconds by which every source of the crowd has arrived.
START = 0.25
# An unknown mode falls back silently, so the library's own log must confirm each.
MODES = {"ambi3": r"(3rd|Third)[- ]order.*HRTF rendering", "full": r"Full HRTF rendering"}


def openal(prefix: Path, mode: str, folder: Path) -> tuple[float, str]:
    """CPU seconds for a second of audio, best of five; and the library's version."""
    program, settings = folder / "openal", folder / "alsoft.conf"
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    flags += ["-Wl,--allow-shlib-undefined", "-lopenal", "-lm"]
    call(["cc", "-O2", Path(__file__).with_name("binaural_openal.c"), "-o", program, *flags])
    # Debian's own settings turn near-field filters on, which doubles the cost.
    general = f"drivers=null\nrt-prio=0\nhrtf-mode={mode}\nsources={SOURCES}"
    settings.write_text(f"[general]\n{general}\n[decoder]\nnfc=false\n")
    # Empty data folders leave the library's built-in head.
    homes = dict.fromkeys(
        ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS"], str(folder)
    )
    env = {**homes, "ALSOFT_CONF": str(settings), "ALSOFT_DRIVERS": "null", "ALSOFT_LOGLEVEL": "3"}
    costs = []
    for _ in range(5):
        command = [str(program), str(SOURCES), str(SECONDS)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        run = json.loads(done.stdout.splitlines()[-1])
        if not re.search(MODES[mode], done.stderr, re.IGNORECASE):
            raise Missing(f"an OpenAL Soft with hrtf-mode={mode}")
        is_whole = run["playing"] == SOURCES and run["shifted"] > 0.9 * SOURCES
        if not (is_whole and run["ild_left"] > 3 and run["ild_right"] < -3):
            raise RuntimeError(f"OpenAL Soft's sources stopped, stood still or had no side: {run}")
        costs.append(run["cpu"])
    return min(costs), run["version"].split()[-1]


def orbit(index: int, count: int, time: float) -> list[float]:
    """The motion of binaural_openal.c."""
    share, phase = (index + 0.5) / count, 2.399963 * index
    radius = (2 + 18 * share) * (1 + 0.3 * math.sin(1.7 * time + phase))
    around, up = phase + (-1) ** index * (0.5 + 1.5 * share) * time, 0.6 * math.sin(3 * phase)
    flat = radius * math.cos(up)
    return [flat * math.cos(around), flat * math.sin(around), radius * math.sin(up)]


def scene(folder: Path, top: str, count: int = SOURCES, seconds: float = SECONDS) -> Path:
    """The first 256 sources outrank the rest, so that under a cap of 256 they are the real ones."""
    lines = [f"duration = {seconds}", top]
    for index in range(count):
        place = (index, SOURCES) if index < SOURCES else (index, count)
        times = [step / 5 for step in range(5 * SECONDS + 1)]
        keys = ", ".join(f"{{time = {time}, position = {orbit(*place, time)}}}" for time in times)
        lines += ["[[source]]", f"file = '{index % SOURCES}.wav'", "loop = true"]
        lines += [f"priority = {int(index < SOURCES)}", f"trajectory = [{keys}]"]
    path = folder / "scene.toml"
    path.write_text("\n".join(lines))
    return path


def timed(pinna: Path, path: Path, **environment: str) -> Row:
    return compare(pinna, path, "--block", 256, "--threads", 1, **environment)


def report(pinna: Path, prefix: Path, folder: Path) -> str:
    rng, cost = np.random.default_rng(1), "cpu_s_per_audio_s"
    for index in range(SOURCES):
        wavfile.write(folder / f"{index}.wav", RATE, rng.uniform(-0.25, 0.25, RATE).astype("f4"))
    still, rows = "air.absorption = false\n", []
    for name, top, mode in [
        ("order 3, MagLS", still, "ambi3"),
        ("the same, through air", "", "ambi3"),
        ("an HRIR pair for each source", still + "output.decoder = 'direct'", "full"),
    ]:
        (peer, version), path = openal(prefix, mode, folder), scene(folder, top)
        own = timed(pinna, path)
        held = [timed(pinna, path, PINNA_SIMD="avx2")] if own["simd"] == "avx512" else []
        cells = [f"{row[cost]:.3g} ({peer / row[cost]:.1f}x)" for row in (own, *held)]
        rows.append([name, f"{peer:.3g}", *cells, f"{own['block_load_p999']:.2g}"])
    real = timed(pinna, scene(folder, ""))[cost]
    crowd = timed(pinna, scene(folder, f"voice_cap = {SOURCES}", CROWD))
    start = timed(pinna, scene(folder, f"voice_cap = {SOURCES}", CROWD, START))[cost]
    steady = (crowd[cost] * SECONDS - start * START) / (SECONDS - START)
    share = (steady - real) / (CROWD - SOURCES) / (real / SOURCES)
    header = ["256 sources", "OpenAL Soft", "pinna", *["pinna, AVX2"] * len(held), "p99.9 load"]
    today = datetime.datetime.now(datetime.UTC)
    return f"""# The whole mix beside OpenAL Soft

Written by `benches/peers/engine_report.py` on {today:%Y-%m-%d}: {own["device"]}, {own["simd"]};
OpenAL Soft {version}.

Each source loops a second of its own noise and orbits the listener at 2 to 20 m, with Doppler. The
output is binaural at 48 kHz, in blocks of 256 frames on one core. Figures are CPU seconds for a second
of audio, set-up aside, best pass; in brackets is the factor over OpenAL Soft. The load is a block's
time over its period. OpenAL Soft runs its cubic resampler and 64-tap responses, and no air in any row.

{table(header, rows)}

## Virtual voices

{CROWD:,} such sources through air, under a cap of {SOURCES}, cost {steady:.3g} once they play. Beside
the {real:.3g} of the real ones alone, a virtual voice on a keyframed path costs {share:.1%} of a real one.
All start in the same frame, so the first {START} s costs {start:.2g} and its worst block has a load of
{crowd["block_load_p999"]:.2g}: live, start a crowd over several blocks.
"""


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--openal-prefix", type=Path, default=Path("/usr"), metavar="DIR")
    with tempfile.TemporaryDirectory() as scratch:
        return write_report(
            parser,
            ROOT / "reports/engine.md",
            lambda pinna, args: report(pinna, args.openal_prefix.resolve(), Path(scratch)),
        )


if __name__ == "__main__":
    sys.exit(main())
