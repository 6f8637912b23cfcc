"""The child process: holds one loaded model, and answers the parent's requests in order."""

import ctypes
import os
import pickle
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import IO, Any

from gekernel_core._errors import FoldError
from gekernel_core.checking._runnable import Feed, Outputs

_PR_SET_PDEATHSIG = 1


def serve() -> None:
    """A request is a `Runnable` and a `Mode` to load, or a feed to run.

    A reply is the outputs or `None`, the text of an error, or a `FoldError`.
    """
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Runtimes print.
    # On Windows, a DLL that looks at stdin as it loads would wait for `_listen` to finish a read.
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    # Ctrl-C reaches the parent too, which then kills this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        # `_listen` cannot act while a runtime holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    requests: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    run: Callable[[Feed], Outputs] | None = None
    while True:
        reply: Any = None
        try:
            request = pickle.loads(requests.get())
            if isinstance(request, tuple):
                run = None  # So that one model's weights are in memory at a time.
                run = request[0].load(request[1])
            else:
                assert run is not None
                reply = dict(run(request))
        except FoldError as error:
            reply = FoldError(str(error))
        except Exception as error:  # A runtime's errors share no narrower base.
            reply = str(error) or type(error).__name__
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


def _listen(pipe: IO[bytes], requests: "SimpleQueue[bytes]") -> None:
    """Pass the requests on. The pipe ends when the parent does, however that comes about."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)
