"""One process that loads the libraries while a local Ray starts, and from which its workers are forked.

Left to itself, each worker would load them anew, and only once Ray was up. The nursery is a fresh
interpreter and not a fork of the driver, whose threads and state are the user's.

This file is also the script of both the nursery and the stand-in that Ray starts in a worker's place.
"""

import gc
import marshal
import os
import socket
import sys


def stand_in(address: str, command: list[str]) -> None:
    """Have the nursery run a worker's command, and live as long as that worker."""
    try:
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(address)
            line.sendall(marshal.dumps((command, dict(os.environ))))
            line.recv(1)
    except OSError:
        # The nursery has died, perhaps for want of memory.
        os.execv(sys.executable, [sys.executable, *command])


def serve(listener: socket.socket) -> None:
    """Fork a worker for each caller, until the driver's end of our input closes."""
    import select
    import signal

    from sweeps.run.session import collector_paused

    with collector_paused():
        import ssrmodels

        ssrmodels.warm_up()
        gc.freeze()

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as line:
            if os.fork() == 0:
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _become_worker(line)
                return


def _become_worker(line: socket.socket) -> None:
    import runpy
    import threading

    def end_with_stand_in() -> None:
        line.recv(1)
        os._exit(1)

    # Ray kills a dead worker's process group.
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with line.makefile("rb") as request:
        command, environment = marshal.load(request)
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=end_with_stand_in, daemon=True).start()
    # The first script only sets up a runtime environment, which a local run lacks, and starts the second.
    scripts = [at for at, word in enumerate(command) if word.endswith(".py")]
    sys.argv = [word for word in command[scripts[1] :] if not word.startswith("--language=")]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    role, where, *rest = sys.argv[1:]
    if role == "stand-in":
        stand_in(where, rest)
    else:
        sys.path[:] = rest
        serve(socket.socket(fileno=int(where)))
