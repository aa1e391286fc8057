"""A real JupyterLab or Notebook 7 on loopback, in a real browser."""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time

import nbformat

from tests.browser import browser_page

NOTEBOOK = "1-quick-start.ipynb"
_QUIET_SERVER = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--ServerApp.port_retries=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--expose-app-in-browser",
]
_HOSTS = {
    "lab": (["workbench", "lab", "--folder=."], "doc/tree"),
    "notebook": (["notebook"], "notebooks"),
}
"""The module that starts each, with its arguments, and the path of its notebooks."""
_PANEL = "window.jupyterapp?.shell.currentWidget"


class Lab:
    """An open notebook with one cell."""

    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.bench = page.locator(".lw.bench")

    def run(self, code):
        """Runs this code in the cell, and waits for the workbench that it displays."""
        self.page.wait_for_function(f"{_PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")
        cell = f"{_PANEL}.content.model.cells.get(0).sharedModel"
        self.page.evaluate(f"code => {cell}.setSource(code)", f"import workbench as wb\n{code}")
        self.command("notebook:run-all-cells")
        self.bench.wait_for()

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([n, a]) => { await window.jupyterapp.commands.execute(n, a) }",
            [name, arguments],
        )

    def restart_kernel(self):
        self.page.evaluate(f"{_PANEL}.sessionContext.restartKernel()")

    def open(self, tab):
        self.bench.get_by_role("tab", name=tab).click()

    def button(self, name):
        """The button with this name. An arrow before or after it does not count."""
        whole = re.compile(rf"^\W*{re.escape(name)}\W*$")
        return self.bench.get_by_role("button", name=whole).filter(visible=True)

    def box(self, label):
        return self.bench.get_by_label(label, exact=True).filter(visible=True)

    def type(self, label, text):
        self.box(label).fill(text)
        self.box(label).press("Enter")

    def text(self, text):
        return self.bench.get_by_text(text).filter(visible=True).first


@contextlib.contextmanager
def open_lab(folder, host="lab", packages=None):
    """Starts a server in `folder`. `packages` is a folder of some that replace those installed."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel)
    nbformat.write(notebook, folder / NOTEBOOK)
    home = folder / ".jupyter"
    settings = home / "lab" / "user-settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps({"fetchNews": "false"}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port, token = spare.getsockname()[1], secrets.token_hex()

    variables = os.environ | {"JUPYTER_TOKEN": token}
    variables |= dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"), str(home))
    if packages:
        paths = [packages, *filter(None, [os.environ.get("PYTHONPATH")])]
        variables["PYTHONPATH"] = os.pathsep.join(paths)
        variables["JUPYTER_PATH"] = os.path.join(packages, "share", "jupyter")
    module, path = _HOSTS[host]
    command = [sys.executable, "-m", *module, f"--port={port}", *_QUIET_SERVER]
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as server,
    ):
        try:
            while not _is_listening(port):
                assert server.poll() is None, (home / "log").read_text()
                time.sleep(0.2)
            with browser_page() as page:
                page.goto(f"http://127.0.0.1:{port}/{path}/{NOTEBOOK}?token={token}")
                page.locator(".jp-Notebook .jp-Cell").first.wait_for()
                yield Lab(page, folder)
        finally:
            server.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
