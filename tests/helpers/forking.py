"""Runs commands as forks of one process that has already loaded the libraries and the model.

Each is still a process of its own, with its arguments, folder, variables and streams, but starts in
milliseconds. Tests of start-up and of signals use the installed program.
"""

import json
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module

PRELOADED = "sklearn.linear_model openai psycopg pandas altair"
NOT_PRELOADED = ("__main__", ".jobs", ".env")
_MAX_REQUEST = 1 << 20


def ask(address, program, python):
    """Stands in for `program` until the fork that runs it ends."""
    if program == "python" and sys.argv[1:3] != ["-P", "-m"]:
        os.execv(python, [python, *sys.argv[1:]])
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(address)
        request = [sys.argv, os.getcwd(), dict(os.environ)]  # noqa: PTH109
        socket.send_fds(server, [json.dumps(request).encode()], [0, 1, 2])
        return int(server.recv(16))


def serve(listener):
    pkgutil = import_module("pkgutil")
    import_module("triage.service.process").tune_process()
    for name in PRELOADED.split():
        import_module(name)
    for package in map(import_module, ["memory", "triage", "ui"]):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith(NOT_PRELOADED):
                import_module(found.name)
    # Its thread would not survive a fork.
    import_module("tqdm").tqdm.monitor_interval = 0
    config = import_module("triage.domain.config").MemoryConfig()
    import_module("memory.embedding").embed(config.embedding_model, ["Ready"])
    import_module("gc").freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        client, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return _answer(client)
        client.close()


def _answer(client):
    request, streams, _, _ = socket.recv_fds(client, _MAX_REQUEST, 3)
    if (command := os.fork()) == 0:
        client.close()
        return _become(streams, *json.loads(request))
    for stream in streams:
        os.close(stream)

    def kill_with_its_caller():
        client.recv(1)
        with suppress(ProcessLookupError):
            os.killpg(command, signal.SIGKILL)

    threading.Thread(target=kill_with_its_caller, daemon=True).start()
    with suppress(BrokenPipeError):
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
    os._exit(0)


def _become(streams, command, folder, variables):
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    programs, program = os.path.split(command[0])
    # The console and the API start their background jobs with it.
    sys.executable, sys.argv = f"{programs}/python", command
    status = 0
    try:
        if program == "triage":
            import_module("triage.cli").main()
        elif program == "snippet":
            exec(command[1], {"__name__": "__main__"})
        else:
            sys.argv = command[3:]
            runpy.run_module(command[3], run_name="__main__")
    except SystemExit as stop:
        status = stop.code or 0
    # Taking the libraries apart again would cost more than the command did.
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
