"""A real JupyterLab on loopback, in a real browser."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat
from playwright.sync_api import sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
]
_QUIET_LAB = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--ServerApp.port_retries=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--expose-app-in-browser",
]


@contextlib.contextmanager
def lab_page(folder, code):
    """Starts `workbench lab` with this code as its first notebook, and runs that."""
    nbformat.write(
        nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(code)],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        ),
        folder / "1-quick-start.ipynb",
    )
    settings = folder / ".jupyter" / "lab" / "user-settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps({"fetchNews": "false"}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port, token = spare.getsockname()[1], secrets.token_hex()
    home = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"), str(folder / ".jupyter"))
    command = [
        sys.executable,
        "-m",
        "workbench",
        "lab",
        "--folder=.",
        f"--port={port}",
        *_QUIET_LAB,
    ]
    with (
        (folder / ".jupyter" / "log").open("w") as log,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | home | {"JUPYTER_TOKEN": token},
            stdout=log,
            stderr=log,
        ) as server,
    ):
        try:
            while not _is_listening(port):
                assert server.poll() is None, (folder / ".jupyter" / "log").read_text()
                time.sleep(0.2)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=BROWSER, args=_QUIET_BROWSER)
                page = browser.new_page(viewport={"width": 1100, "height": 1300})
                page.set_default_timeout(120_000)
                page.goto(f"http://127.0.0.1:{port}/doc/tree/1-quick-start.ipynb?token={token}")
                page.locator(".jp-Notebook .jp-Cell").first.wait_for()
                run_cell(page)
                yield page
        finally:
            server.terminate()


def command(page, name, **arguments):
    page.evaluate("([n, a]) => { window.jupyterapp.commands.execute(n, a) }", [name, arguments])


def run_cell(page):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    command(page, "notebook:run-all-cells")


def restart_kernel(page):
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
