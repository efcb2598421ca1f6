"""The real service, in a thread of the test's process."""

import threading
from contextlib import ExitStack, contextmanager

import httpx

import foldlog
from foldlog.server import keys
from foldlog.server.app import create_app
from foldlog.server.run import Server, listen, url_of


class Running:
    def __init__(self, app, url, stack):
        self.app, self.service, self.url, self._stack = app, app.state.service, url, stack

    def key(self, *scopes, tenant="default"):
        """A new key's token. With no scopes named, it has them all."""
        return keys.create(self.service.tenant(tenant).log, "test", scopes or keys.SCOPES)[1]

    def client(self, *scopes, tenant="default"):
        return self.client_with(self.key(*scopes, tenant=tenant))

    def client_with(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)
        return self._stack.enter_context(client)


@contextmanager
def serving(database_url, **options):
    with foldlog.connect(database_url) as log, listen("127.0.0.1", 0) as listener:
        app = create_app(log, **options)
        server, url = Server(app), url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with ExitStack() as clients:
                yield Running(app, url, clients)
        finally:
            server.should_exit = True
            thread.join()
