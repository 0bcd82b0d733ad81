"""An executor's process: `python -m tests.chaos.executor FOLDER pulled`, or `FOLDER pushed LISTENING_FD`."""

import socket
import sys
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from tests.chaos import lifeline
from tests.chaos.plots import PULLED, number_of
from tests.chaos.tools import Toolkit
from tests.chaos.world import World


class Quiet(WSGIRequestHandler):
    def log_message(self, *args):
        pass


class Inherited(ThreadingMixIn, WSGIServer):
    """Serves on a socket that outlives the process, so that nothing else takes the port between two lives."""

    def __init__(self, descriptor, app):
        super().__init__(None, Quiet, bind_and_activate=False)
        self.socket.close()
        self.socket = socket.socket(fileno=descriptor)
        self.server_name, self.server_port = self.socket.getsockname()
        self.setup_environ()
        self.set_app(app)


def serve(world, agent, descriptor=None):
    log = Toolkit(agent, world).log
    log.resume(lambda run, brief: world.add_job(number_of(run)))
    if agent == PULLED:
        log.serve(poll=0.2)
    else:
        Inherited(int(descriptor), log.wsgi()).serve_forever()


if __name__ == "__main__":
    lifeline.hold()
    serve(World(Path(sys.argv[1])), *sys.argv[2:])
