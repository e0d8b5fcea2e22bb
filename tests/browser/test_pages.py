"""What holds on every page: text stays text, the security policy, the size, the keyboard, themes and widths."""

import http.server
import threading

import pytest
from selenium.webdriver.common.keys import Keys

from harness import unique
from harness.attributes import attribute, name_attribute, new_aes
from harness.browser import MIDDLE, NARROW, WIDE
from harness.rpc import pb

MARKUP = '"><img src=x onerror=alert(1)><b>'

# The lowest ratio of WCAG's contrast between any text and what is behind it. A canvas mixes the layers of color.
LOWEST_CONTRAST = """
const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
function luminance(colors) {
  for (const color of colors) { context.fillStyle = color; context.fillRect(0, 0, 1, 1); }
  const { data } = context.getImageData(0, 0, 1, 1);
  const [red, green, blue] = [...data].map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
}
const layers = (inner) => inner ? [...layers(inner.parentElement), getComputedStyle(inner).backgroundColor] : [];
const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
return Math.min(...[...document.querySelectorAll("#root *")].filter(hasText).map((element) => {
  const ratio = luminance([getComputedStyle(element).color]) / luminance(layers(element));
  return Math.max(ratio, 1 / ratio);
}));
"""
UNLABELLED = "return [...document.querySelectorAll('input, select, textarea')].filter((each) => !each.labels.length)"
TOO_WIDE = """return [document.documentElement, ...document.querySelectorAll('.table')]
  .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText.slice(0, 80))"""


@pytest.fixture
def pages(admin, namespace) -> dict[str, str]:
    """The address of each page, with a text that it has once it is loaded. Users' text is markup wherever it may be."""
    admin.CreateKey(key="signer", type="ed25519", labels={"note": MARKUP})
    stored = new_aes(admin, name_attribute(MARKUP), attribute(f"x-{MARKUP}", text=MARKUP))
    admin.PutPolicy(policy=pb.Policy(name="p", rules=[pb.Rule(operations=["sign"], keys=["*"])]))
    admin.PutRole(role=pb.Role(name="r", policies=["p"], certificate_names=["spiffe://example.org/a"]))
    admin.CreateToken(principal=MARKUP, display_name=MARKUP, policies=["p"])
    texts = {"cluster": "Median", "keys": f"note={MARKUP}", "keys?name=kmip": MARKUP, "keys/signer": f"note={MARKUP}",
             f"keys/{stored}": f"NameValue: {MARKUP}", "keys/signer/try": "printf", "keys/signer/access": "grants",
             "keys/signer/history": "key.create", "access": "Built in", "access/policies/p": "Rule 1",
             "access/new-policy": "Add a rule", "access/roles": "spiffe", "access/issuers": "New issuer",
             "access/tokens": MARKUP, f"access/check?name={MARKUP}&operation=sign&key=signer": "Allowed.",
             "audit": MARKUP, "audit/verify": "MAC covers", "audit/follow": MARKUP, "nowhere": "no such page",
             "constructor": "no such page", "keys/%E0%A4%A": "name"}
    return {f"{namespace}/{address}": text for address, text in texts.items()}


@pytest.mark.parametrize("size, scheme", [(WIDE, "light"), (MIDDLE, "light"), (NARROW, "dark")],
                         ids=["wide-light", "middle-light", "narrow-dark"])
def test_every_page_fits_is_legible_and_shows_markup_as_text(console, pages, size, scheme):
    console.emulate(size, scheme)
    console.sign_in()
    red = int(console.script("return getComputedStyle(document.body).backgroundColor").split("(")[1].split(",")[0])
    assert (red < 128) == (scheme == "dark")
    for address, text in pages.items():
        console.open(address)
        console.see(text)
        console.see_no("Loading…")
        assert console.script("return document.querySelectorAll('main img, main b').length") == 0, address
        assert console.script(TOO_WIDE) == console.script(UNLABELLED) == [], address
        assert console.script(LOWEST_CONTRAST) >= 4.5, address


def test_the_first_page_is_small_and_all_from_the_coordinator(console, cluster):
    def loaded() -> list[dict]:
        return console.script("return performance.getEntries().filter((each) => 'transferSize' in each)"
                              ".map((each) => each.toJSON())")

    console.driver.execute_cdp_cmd("Network.clearBrowserCache", {})
    console.open()
    console.see("Sign in to Keymill")
    assert 100_000 < sum(each["decodedBodySize"] for each in loaded()) < 300_000
    console.sign_in()
    console.see("Median")
    assert 100_000 < sum(each["transferSize"] for each in loaded()) < 300_000
    assert all(each["name"].startswith(cluster.address("VAULT_ADDR") + "/") for each in loaded())


def test_the_browser_refuses_inline_script_markup_from_text_and_other_hosts(console):
    console.open()
    console.see("Sign in to Keymill")
    violated = console.script("""
        const directives = [];
        document.addEventListener("securitypolicyviolation", (event) => directives.push(event.effectiveDirective));
        try { document.body.innerHTML = "<b>"; } catch {}
        document.head.append(Object.assign(document.createElement("style"), { textContent: "* { color: red }" }));
        await fetch("http://127.0.0.1:1/").catch(() => {});
        while (directives.length < 3) await new Promise((resolve) => setTimeout(resolve, 10));
        return directives;""")
    assert sorted(violated) == ["connect-src", "require-trusted-types-for", "style-src-elem"]
    assert console.script("return [...document.scripts].map((script) => script.src)") == [console.url + "console.js"]
    assert console.complaints()


def test_another_page_cannot_frame_it(console):
    class Framer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{console.url}"></iframe>'.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Framer) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        console.driver.get(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    console.wait(lambda: "frame-ancestors" in str(console.complaints()), "the browser's refusal")


def test_a_key_is_made_with_the_keyboard_alone(console, cluster, api):
    def focused() -> str:
        return console.script("return document.activeElement.textContent")

    def tab_to(text: str) -> None:
        for _ in range(20):
            console.press(Keys.TAB)
            if focused() == text:
                return
        raise AssertionError(f"Tab does not reach '{text}'")

    name = unique()
    console.open("default/keys")
    console.see("Sign in to Keymill")
    console.press(Keys.TAB, cluster.token, Keys.ENTER)
    console.see("Name contains")
    tab_to("Create key")
    console.press(Keys.ENTER)
    console.see("Create a key")
    console.press(Keys.ESCAPE)
    console.wait(lambda: not console.script("return document.querySelector('dialog')"), "the dialog to go")
    assert focused() == "Create key"

    console.press(Keys.ENTER)
    console.see("Create a key")
    console.press(name, Keys.ENTER)
    console.see("Versions")
    tab_to("Rotate")
    console.press(Keys.ENTER)
    console.see("Version 2 is made")
    tab_to("Rotate")
    console.press(Keys.ENTER)
    console.see_column("Versions", "Version", ["2 primary", "1"])
    assert api.DescribeKey(key=name).key.latest_version == 2
