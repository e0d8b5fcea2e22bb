"""The console in headless Chromium. Things are found as a person finds them: by their text and their labels."""

import os
import shutil
from typing import Callable, TypeVar

from selenium import webdriver
from selenium.common.exceptions import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.select import Select

from harness.cluster import Cluster
from harness.waiting import wait_until

T = TypeVar("T")
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
WIDE, MIDDLE, NARROW = (1360, 900), (800, 900), (375, 800)

# While a dialog is open, the rest of the page is out of reach. `within` is the text of a table's row or of a fieldset.
FIND = """
const [selector, text, within] = arguments;
let roots = [document.querySelector("dialog[open]") ?? document];
if (within) roots = [...roots[0].querySelectorAll("tr, fieldset.rule")].filter((row) => row.innerText.includes(within));
const all = roots.flatMap((root) => [...root.querySelectorAll(selector)]);
const found = all.find((each) => each.textContent.trim() === text);
return found?.control ?? found;
"""
ROWS = """
const table = [...document.querySelectorAll("table")].find((each) => each.ariaLabel === arguments[0]);
return [...(table?.tBodies[0].rows ?? [])].map((row) =>
  Object.fromEntries([...row.cells].map((cell) => [cell.dataset.title, cell.innerText.trim()])));
"""


def start_chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):  # It does not start as root otherwise.
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Console:
    """One tab, which starts with empty storage."""

    def __init__(self, driver: webdriver.Chrome, cluster: Cluster) -> None:
        self.driver, self.cluster = driver, cluster
        self.url = f"{cluster.address('VAULT_ADDR')}/ui/"
        self._first_tab = driver.current_window_handle
        driver.switch_to.new_window("tab")
        self.emulate()

    def close(self) -> None:
        self.driver.close()
        self.driver.switch_to.window(self._first_tab)

    def emulate(self, size: tuple[int, int] = WIDE, scheme: str = "light") -> None:
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def complaints(self) -> list[str]:
        """What the page has logged, such as exceptions and violations of its policy, but for refused calls."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]

    # ---- Going

    def open(self, address: str = "") -> None:
        """`address` is what follows "#/"."""
        self.driver.get(f"{self.url}#/{address}")

    def sign_in(self, address: str = "", token: str | None = None) -> None:
        self.open(address)
        self.fill("Token", token or self.cluster.token)
        self.click("Sign in")
        self.wait(lambda: self.script("return document.querySelector('nav.sections')"), "the navigation")

    @property
    def address(self) -> str:
        return self.driver.current_url.partition("#/")[2]

    # ---- Looking

    def script(self, source: str, *arguments: object):
        return self.driver.execute_script(source, *arguments)

    def text(self) -> str:
        return self.script("return document.body.innerText")

    def wait(self, condition: Callable[[], T], what: str) -> T:
        try:
            return wait_until(condition, what)
        except AssertionError as failure:
            raise AssertionError(f"{failure}, at {self.driver.current_url}:\n{self.text()[:3000]}") from None

    def see(self, *texts: str) -> None:
        self.wait(lambda: (shown := self.text()) and all(text in shown for text in texts), f"the texts {texts}")

    def see_no(self, text: str) -> None:
        self.wait(lambda: text not in self.text(), f"'{text}' to go")

    def rows(self, table: str) -> list[dict[str, str]]:
        return self.script(ROWS, table)

    def see_column(self, table: str, column: str, cells: list[str]) -> None:
        """Waits until the first lines of the column's cells are exactly these."""
        self.wait(lambda: [row[column].split("\n")[0] for row in self.rows(table)] == cells, f"{table} to have {cells}")

    def snippet(self, label: str) -> str:
        caption = self.find("figcaption span", label)
        return self.script("return arguments[0].closest('figure').querySelector('pre').textContent", caption)

    def find(self, selector: str, text: str, within: str = "") -> WebElement:
        """For a label, its field."""
        return self.wait(lambda: self.script(FIND, selector, text, within), f"{selector} '{text}'")

    # ---- Acting

    def _act(self, selector: str, text: str, within: str, action: Callable[[WebElement], object]) -> None:
        def attempt() -> bool:
            try:
                action(self.find(selector, text, within))
            except (StaleElementReferenceException, ElementClickInterceptedException):  # The page moved meanwhile.
                return False
            return True
        self.wait(attempt, f"'{text}' to hold still")

    def click(self, text: str, within: str = "") -> None:
        self._act("button, a.button", text, within, lambda button: button.click())

    def follow(self, link: str) -> None:
        self._act("a", link, "", lambda element: element.click())

    def fill(self, label: str, text: str, within: str = "") -> None:
        keys = [Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text]
        self._act("label", label, within, lambda field: field.send_keys(*keys))

    def choose(self, label: str, option: str) -> None:
        self._act("label", label, "", lambda field: Select(field).select_by_visible_text(option))

    def tick(self, label: str) -> None:
        self._act("label", label, "", lambda box: box.click())

    def confirm(self, button: str, name: str = "") -> None:
        """In the open dialog, which must then close."""
        self.wait(lambda: self.script("return document.querySelector('dialog[open]')"), "a dialog")
        if name:
            self.fill(f"Type {name} to confirm", name)
        self.click(button)
        self.wait(lambda: not self.script("return document.querySelector('dialog')"), "the dialog to close")

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()
