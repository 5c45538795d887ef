"""How every loop is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])
_config: Any = numba.config


def _cache_folder() -> Path:
    # numba notices edits to a function's own file only, not to the files of its callees.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    digest = hashlib.sha256(sources + repr(_config.BOUNDSCHECK).encode()).hexdigest()[:16]
    return Path(_config.CACHE_DIR or user_cache_path("napari-kernelboost")) / digest


_CACHE_FOLDER = _cache_folder()


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole library and scipy.linalg, which takes longer than a
        # small prediction. These loops call none of it.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def _compile(function: Callable[..., Any], **options: bool) -> Any:
    # Serial and without the GIL: napari's own parallel numba code aborts the process beside a
    # second user. Without reference counts, which threads would fight over on every call.
    return numba.njit(  # type: ignore[call-overload]
        function, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options
    )


def inner(function: Function) -> Function:
    """Compile a function that only other loops call, into each of them."""
    return cast(Function, _compile(function, no_cpython_wrapper=True, forceinline=True))


def loop(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code between runs."""
    dispatcher = _compile(function)
    shared_folder, _config.CACHE_DIR = _config.CACHE_DIR, str(_CACHE_FOLDER)
    with suppress(RuntimeError):  # no folder is writable: compile on each start
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    _config.CACHE_DIR = shared_folder
    return cast(Function, dispatcher)
