"""A publisher in a process of its own, which is killed or frozen just before one of its writes.

An audit hook sees each write as it leaves Python, so nothing in sysextctl is patched. The processes are
forked from one that has done the imports, which keeps a hundred of them affordable.
"""

import itertools
import multiprocessing
import os
import signal
import sys
from contextlib import contextmanager

import sysextctl
from sysextctl.api.publishing import publish_images

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "sysextctl.api.stores", "boto3", "pysequoia", "requests"])


def _is_write(event, arguments):
    if event == "http.client.send":
        # A registry's POST only opens the upload that a PUT completes.
        line = arguments[1][:300].partition(b"\r\n")[0] if isinstance(arguments[1], bytes) else b""
        return line.startswith((b"PUT /", b"POST /repos/", b"PATCH /", b"DELETE /"))
    # shutil.rmtree, which clears a scratch folder, names each file relative to a descriptor.
    in_store = event == "os.remove" and arguments[1] in (None, -1) and not str(arguments[0]).endswith(".part")
    return in_store or event in ("os.link", "os.rename")


def _publish(pipe, environment, folder, command, arguments, options, step):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    writes = itertools.count(1)

    def hook(event, arguments):
        if _is_write(event, arguments) and next(writes) == step:
            pipe.send("waiting")
            pipe.recv()

    sys.addaudithook(hook)
    try:
        command(*arguments, **options)
    except sysextctl.SysextError as error:
        pipe.send(str(error))
    else:
        pipe.send("done")


class Rival:
    def __init__(self, process, pipe):
        self._process, self._pipe = process, pipe

    def outcome(self):
        """`waiting` at its step, `done`, or its error."""
        assert self._pipe.poll(100)
        return self._pipe.recv()

    def release(self):
        self._pipe.send("go on")

    def resume(self):
        self.release()
        return self.outcome()

    def kill(self):
        self._process.kill()
        self._process.join()
        assert self._process.exitcode == -signal.SIGKILL


def rival(store, out, step=None, **options):
    return running(publish_images, out, store.destination, step=step, **options)


@contextmanager
def running(command, *arguments, step=None, **options):
    ours, theirs = _PROCESSES.Pipe()
    arguments = (theirs, dict(os.environ), os.getcwd(), command, arguments, options, step)
    process = _PROCESSES.Process(target=_publish, args=arguments)
    process.start()
    theirs.close()
    try:
        yield Rival(process, ours)
    finally:
        process.kill()
        process.join()
