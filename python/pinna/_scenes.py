"""Rendering scenes, and their impulse responses."""

from dataclasses import dataclass
from typing import Any

from pinna import _native
from pinna._native import Error
from pinna._types import STEMS, Array, Backend, Path, Scene, given


@dataclass(frozen=True, eq=False)
class Parts:
    """A render or a response, with its stems and the facts of its room."""

    audio: Array
    stems: dict[str, Array]
    """The "direct", "early" and "late" parts, which add up to `audio`."""
    sample_rate: int
    room: dict[str, Any] | None
    """What `--json` prints as "room": the achieved "rt60_s", the "rays", and more."""


def render(
    scene: Scene,
    *,
    folder: Path | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    block: int | None = None,
) -> Array:
    """The samples that `pinna render` writes, at the scene's `sample_rate`.

    A scene is a file, or a dict with its keys whose file names are relative to `folder`. In a
    dict, a `signal` or a `file` may be an array at the scene's rate, or an (array, rate).
    """
    return _native.make(given(scene, folder), None, False, (backend, threads, block))[0][0]


def rir(
    scene: Scene,
    source: str | None = None,
    *,
    folder: Path | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
) -> Array:
    """The response from the source of that name, or else the first, as `pinna rir` writes it."""
    return _native.make(given(scene, folder), _named(source), False, (backend, threads, None))[0][0]


def render_parts(
    scene: Scene,
    *,
    stems: bool = True,
    folder: Path | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    block: int | None = None,
) -> Parts:
    """Like `render`, with all that the command can tell."""
    return _parts(*_native.make(given(scene, folder), None, stems, (backend, threads, block)))


def rir_parts(
    scene: Scene,
    source: str | None = None,
    *,
    stems: bool = True,
    folder: Path | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
) -> Parts:
    """Like `rir`, with all that the command can tell."""
    return _parts(
        *_native.make(given(scene, folder), _named(source), stems, (backend, threads, None))
    )


def _named(source: str | None) -> tuple[str | None]:
    if not isinstance(source, str | None):
        raise Error(f"source is {source!r}; give the `name` of one of the scene's sources")
    return (source,)


def _parts(sounds: list[Array], hertz: int, room: dict[str, Any] | None) -> Parts:
    return Parts(sounds[0], dict(zip(STEMS, sounds[1:], strict=False)), hertz, room)
