"""The one place that starts Ray or connects to it.

Left to its defaults, Ray queries cloud metadata addresses, aims a socket at a public address to
learn its own, and reports usage. Everything here that looks odd is there to prevent one of those.
"""

import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from simcore.jit import cache_root

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the directory and build an environment
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, it works on Linux
_LONGEST_TEMP_PATH = 25  # Ray's sockets live below it, and a socket's whole path may have about 105 bytes


@contextmanager
def ray_session(address: str | None, workers: int) -> Iterator[Any]:
    """The `ray` module, connected: to the caller's own Ray if there is one, to `address`, or to a private one."""
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET))
        import ray

        if not ray.is_initialized():
            if address is None:
                _start_embedded(ray, workers, stack)
            else:
                _connect(ray, address, stack)
        yield ray


def _start_embedded(ray: Any, workers: int, stack: ExitStack) -> None:
    short = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="sf", dir=short, ignore_cleanup_errors=True))
    # With this file in its home Ray asks no metadata address which cloud it is in. Its token goes there too.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    Path(home, ".ray").mkdir()
    Path(home, ".ray", "auth_token").write_text(secrets.token_hex(32))
    tokens = ray._raylet.AuthenticationTokenLoader.instance()  # remembers a token for the life of the process
    tokens.reset_cache()
    stack.callback(tokens.reset_cache)
    stack.enter_context(_loopback_only(ray))
    private = {
        "SCHEDFRONT_CACHE": str(cache_root()),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
        "HOME": home,
        "RAY_worker_niceness": "0",
    }
    stack.callback(ray.shutdown)
    with _environment(private):
        _init(
            ray,
            address="local",
            num_cpus=workers,
            num_gpus=0,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=home,
        )


def _connect(ray: Any, address: str, stack: ExitStack) -> None:
    stack.callback(ray.shutdown)
    _init(ray, address=address)


def _init(ray: Any, **options: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level="error", log_to_driver=False, **options)
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)  # Ray installs its own


@contextmanager
def _loopback_only(ray: Any) -> Iterator[None]:
    constants = ray._private.ray_constants  # which read the variable when Ray was imported
    before, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    try:
        with _environment(_LOOPBACK_ONLY):
            yield
    finally:
        constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in reversed(before.items()):
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
