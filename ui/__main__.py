"""Starts the console: python -m ui FOLDER HOST PORT. Its safety settings override any file's."""

import gc
import os
import re
import sys
import threading
import webbrowser
from urllib.parse import urlsplit

import streamlit as st
import uvicorn
from starlette.types import ASGIApp
from streamlit.web.bootstrap import load_config_options

from triage import InputError, TriageError
from triage.service.listening import listen
from triage.service.process import tune_process
from triage.service.sessions import SESSION_HEADER
from ui import shared
from ui.app import draw
from ui.gate import Gate
lazy from ui.oidc import SignIn

_OPTIONS = {
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableXsrfProtection": True,
    "server.enableAgentApi": False,
    "server.maxUploadSize": 500,
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "runner.postScriptGC": False,
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#33518a",
    "theme.dark.primaryColor": "#5479c4",
}


def main(folder: str, host: str, port: str) -> None:
    tune_process()
    console = shared.start(folder)
    config = console.sign_in
    if not re.fullmatch(r"localhost|::1|127(\.\d+){3}", host) and not config.signs_in:
        raise InputError(
            f"The console listens on {host} only with sign-in. Set [console] in triage.toml, "
            "as docs/deployment.md shows."
        )
    listener = listen(host, int(port))
    url = config.url or f"http://{f'[{host}]' if ':' in host else host}:{port}"
    options = _OPTIONS | {"server.address": host, "server.port": int(port)}
    if config.signs_in:
        header = config.trusted_header or SESSION_HEADER
        options["server.trustedUserHeaders"] = {header: shared.IDENTITY}
    if path := urlsplit(url).path.strip("/"):
        options["server.baseUrlPath"] = path
    load_config_options(options)
    app: ASGIApp = st.App(draw)
    if config.oidc:
        app = SignIn(app, config.oidc, url, console.sessions)
    app = Gate(app, config, url)
    console.warm_up()
    gc.freeze()
    print(f"The console is at {url}. Ctrl-C stops it.", file=sys.stderr, flush=True)
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if has_screen and sys.stderr.isatty():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    # Forwarding headers are ignored, so that the gate sees who really connected.
    settings = uvicorn.Config(
        app,
        log_level="warning",
        proxy_headers=False,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(settings).run([listener])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except TriageError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        pass
