"""Using a workbench with no browser: its HTML is read, and its controls' requests are sent."""

import json
import re

from bs4 import BeautifulSoup

from workbench.widgets.header import TABS


class User:
    """Finds controls by their labels on the open tab. After each action it waits for all work."""

    def __init__(self, bench):
        self.bench = bench
        self.open(bench._view.first_tab)

    def open(self, tab):
        self.tab = tab
        self._send({})
        return self

    def wait(self):
        self.bench._state.jobs.wait()

    def find(self, selector, part=None):
        return self._markup(part).select(selector)

    def text(self, selector=None, part=None):
        found = self.find(selector, part) if selector else [self._markup(part)]
        return " ".join(" ".join(element.get_text() for element in found).split())

    @property
    def errors(self):
        return self.text(".error, .refusal")

    def values_of(self, component):
        (host,) = self.find(f"[data-component={component}]")
        return json.loads(host["data-values"])

    def control(self, label, within=None):
        """The first control whose label matches a regular expression. `within` names a group."""
        scope = f'[aria-label="{within}"] ' if within else ""
        controls = self.find(f"{scope}:is(button, input, select)") + self.find("button", "header")
        for control in controls:
            if re.fullmatch(label, control.get("aria-label", control.get_text().strip())):
                return control
        raise AssertionError(f"There is no {label} in: {self.text()}")

    def is_enabled(self, label):
        return not self.control(label).has_attr("aria-disabled")

    def chips_on(self, group):
        return [chip.text for chip in self.find(f'[aria-label="{group}"] [aria-pressed=true]')]

    def press(self, label, within=None, waits=True):
        control = self.control(label, within)
        assert not control.has_attr("aria-disabled"), f"{label} is disabled: {self.text()}"
        return self._use(control.find_parent("tr") or control, waits)

    def type(self, label, text):
        """Types into a box, moves a slider, or selects the option with this value."""
        self._use(self.control(label), waits=True, text=str(text))

    def pick(self, name):
        self.open("choose").press(f"Pick {name}")

    def poll(self):
        self._send({}, waits=False)

    def _markup(self, part):
        _, markup = getattr(self.bench._view, f"part_{part or self.tab}")
        return BeautifulSoup(markup, "html.parser")

    def _use(self, control, waits, **more):
        arguments = json.loads(control["data-arguments"]) | more
        return self._send({"action": control["data-action"], "arguments": arguments}, waits)

    def _send(self, request, waits=True):
        view = self.bench._view
        versions = {name: getattr(view, f"part_{name}")[0] for name in ("header", *TABS)}
        answer = self.bench._board.answer(view, request | {"tab": self.tab, "versions": versions})
        if waits:
            self.wait()
        return answer
