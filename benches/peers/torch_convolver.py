#!/usr/bin/env python3
"""Times a partitioned convolver written in PyTorch (cuFFT and cuBLAS), at 48 kHz in float32.

Prints one JSON line for each workload and mode, from the fastest of the partitions tried:
  wall_s_per_audio_s  seconds a second of audio, from host memory to host memory, best pass
  error_db            RMS error of the first and last output against float64

`stream` hands over --call frames at a time and waits for each result, as pinna's worker does
(1024 frames, at block 256 and k = 8). `batch` picks its own calls and keeps two in flight. Neither
counts transforming the filters. Needs torch and numpy; without CUDA it runs on the CPU.
"""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

RATE = 48000
WORST_ERROR_DB = -100
NAMED = {"matrix": "16x16x48000", "hall": "64x64x96000"}


class Convolver:
    """Uniform overlap-save. The sum over inputs and partitions is one matrix product a bin."""

    def __init__(self, filters: torch.Tensor, size: int, blocks: int) -> None:
        """Takes filters[output, input, tap] on the device, for calls of `blocks` blocks."""
        outs, ins, taps = filters.shape
        device, parts, bins = filters.device, -(-taps // size), size + 1
        self.size, self.blocks, self.parts, self.call = size, blocks, parts, size * blocks
        self.cuda = device.type == "cuda"

        # [bin, output, partition and input], oldest input first, so each row is read in order.
        self.spectra = torch.empty(bins, outs, parts * ins, dtype=torch.complex64, device=device)
        for out, row in enumerate(filters):
            cut = torch.nn.functional.pad(row, (0, parts * size - taps)).view(ins, parts, size)
            spectra = torch.fft.rfft(cut, 2 * size).flip(1)
            self.spectra[:, out] = spectra.permute(2, 1, 0).reshape(bins, -1)

        # Two copies of the history take turns, so shifting it is one copy and no address varies.
        shape = (2, bins, parts + blocks - 1, ins)
        self.history = torch.zeros(shape, dtype=torch.complex64, device=device)
        self.window = torch.zeros(ins, size + self.call, device=device)
        self.uploads = torch.zeros(2, ins, self.call, pin_memory=self.cuda)
        self.downloads = torch.zeros(2, outs, self.call, pin_memory=self.cuda)
        self.steps: list[Callable[[], None]] = [partial(self.step, turn) for turn in range(2)]
        if self.cuda:
            self.steps = [capture(step) for step in self.steps]

    def step(self, turn: int) -> None:
        size, blocks, parts = self.size, self.blocks, self.parts
        history, before = self.history[turn], self.history[1 - turn]
        bins, _, ins = history.shape
        self.window[:, :size] = self.window[:, -size:]
        self.window[:, size:] = self.uploads[turn].to(self.window.device, non_blocking=True)
        fresh = torch.fft.rfft(self.window.unfold(1, 2 * size, size))
        history[:, : parts - 1] = before[:, blocks:]
        history[:, parts - 1 :] = fresh.permute(2, 1, 0)
        # Each block sees the history one row later.
        past = history.as_strided((bins, parts * ins, blocks), (history.stride(0), 1, ins))
        sums = torch.bmm(self.spectra, past).permute(1, 2, 0)
        output = torch.fft.irfft(sums, 2 * size)[..., size:].reshape(-1, self.call).contiguous()
        self.downloads[turn].copy_(output, non_blocking=True)

    def run(self, signal: torch.Tensor, output: torch.Tensor, in_flight: int) -> None:
        """Convolves whole calls from silence. Both signals are in ordinary host memory."""
        self.history.zero_()
        self.window.zero_()
        calls = list(zip(signal.split(self.call, 1), output.split(self.call, 1), strict=True))
        finished = [torch.cuda.Event() for _ in range(2)] if self.cuda else []
        for index in range(len(calls) + in_flight):
            if (oldest := index - in_flight) >= 0:
                if finished:
                    finished[oldest % 2].synchronize()
                calls[oldest][1].copy_(self.downloads[oldest % 2])
            if index < len(calls):
                self.uploads[index % 2].copy_(calls[index][0])
                self.steps[index % 2]()
                if finished:
                    finished[index % 2].record()


def capture(step: Callable[[], None]) -> Callable[[], None]:
    """Records a step, transfers included, as a CUDA graph, which costs one launch."""
    # cuFFT and cuBLAS make their plans at first use, which a capture does not allow.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def reference(signal: NDArray[np.float32], filters: NDArray[np.float32]) -> NDArray[np.float64]:
    """One float64 transform of each whole signal, by numpy."""
    frames = signal.shape[1]
    length = 1 << (frames + filters.shape[2]).bit_length()
    spectra = np.fft.rfft(signal.astype(np.float64), length)
    sums = [(spectra * np.fft.rfft(row.astype(np.float64), length)).sum(0) for row in filters]
    return np.fft.irfft(np.array(sums), length)[:, :frames]


def measure(name: str, device: torch.device, call: int, seconds: float) -> None:
    ins, outs, taps = map(int, NAMED.get(name, name).split("x"))
    torch.manual_seed(1)
    decay = 10 ** (-3 * torch.arange(taps, device=device) / taps)  # 60 dB over the filter
    filters = torch.randn(outs, ins, taps, device=device)
    filters *= decay / (ins * decay.square().sum()).sqrt()

    # (partition, blocks in a call). The batch's longest call divides the signal.
    longest = min(1 << 17, 16 << (taps - 1).bit_length())
    batch = [(longest // blocks, blocks) for blocks in (2, 4, 8, 16)]
    modes = {"stream": ([(call, 1)], 1), "batch": (batch, 2)}
    unit = max(longest, call)
    frames = unit * -(-max(int(seconds * RATE), taps + 1) // unit)
    signal, output = torch.rand(ins, frames) * 2 - 1, torch.zeros(outs, frames)
    checked, rows = min(frames, taps + RATE // 2), [0, outs - 1]
    exact = reference(signal[:, :checked].numpy(), filters[rows].cpu().numpy())

    for mode, (settings, in_flight) in modes.items():
        results = []
        for size, blocks in settings:
            convolver, times = Convolver(filters, size, blocks), []
            for _ in range(3):
                start = time.perf_counter()
                convolver.run(signal, output, in_flight)
                times.append(time.perf_counter() - start)
            del convolver
            error = np.linalg.norm(output[rows, :checked].numpy() - exact) / np.linalg.norm(exact)
            error_db = float(20 * np.log10(error))
            if not error_db < WORST_ERROR_DB:
                sys.exit(f"{name}: partitions of {size} are wrong by {error_db:.1f} dB")
            results.append((min(times) * RATE / frames, error_db, size, blocks))
        wall, error_db, size, blocks = min(results)
        line = {
            "peer": "pytorch",
            "workload": name,
            "mode": mode,
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "wall_s_per_audio_s": float(f"{wall:.4g}"),
            "error_db": round(error_db, 1),
            "settings": {"partition": size, "blocks_a_call": blocks},
        }
        print(json.dumps(line), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workload", nargs="+", help="matrix, hall or INSxOUTSxTAPS")
    parser.add_argument("--call", type=int, default=1024, help="frames a call: a power of two")
    parser.add_argument("--seconds", type=float, default=20, help="audio in each timed pass")
    args = parser.parse_args()
    for name in args.workload:
        if not re.fullmatch(r"[1-9]\d*x[1-9]\d*x[1-9]\d*", NAMED.get(name, name)):
            parser.error(f"unknown workload {name}: give matrix, hall or INSxOUTSxTAPS")
    if args.call < 1 or args.call & (args.call - 1):
        parser.error(f"--call must be a power of two, not {args.call}")
    # TF32 would round the products to about -65 dB.
    torch.set_float32_matmul_precision("highest")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    for name in args.workload:
        measure(name, device, args.call, args.seconds)


if __name__ == "__main__":
    main()
