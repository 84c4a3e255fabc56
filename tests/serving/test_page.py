import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving.support import encoded, parrot_server, png

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HAND_OVER = """([type, data]) => {
  const files = new DataTransfer();
  files.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], "a.png", {type: "image/png"}));
  const event = type == "drop" ? new DragEvent(type, {dataTransfer: files, bubbles: true})
                               : new ClipboardEvent(type, {clipboardData: files, bubbles: true});
  document.getElementById("drop").dispatchEvent(event);
}"""


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        options = [*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=chromium, args=options)
        yield browser.new_page()
        browser.close()


def test_asking_on_the_page(page):
    requested, faults = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    ask = page.get_by_role("button", name="Ask")
    with parrot_server("secret") as client:
        page.goto(str(client.base_url))
        page.get_by_label("Question").fill("What colour?")
        ask.click()
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill("secret")
        ask.click()
        expect(page.get_by_role("alert")).to_contain_text("no image")
        expect(page.locator("#panel")).to_have_text("parrots: A, B")

        page.evaluate(HAND_OVER, ["drop", encoded(png("red"))])
        page.get_by_label("Choices").fill("<b>blue</b>, or teal\nred\n")
        ask.click()
        expect(page.locator("#prediction")).to_have_text("red")
        expect(page.locator("#confidence")).to_have_text("Confidence 75%")
        expect(page.locator(".clue")).to_contain_text(["a red square", "<b>blue</b>, or teal"])

        page.evaluate(HAND_OVER, ["paste", encoded(png("blue"))])
        expect(page.locator("#pictures li")).to_contain_text(["<image0>", "<image1>"])
        page.get_by_role("button", name="Remove").first.click()
        page.get_by_label("Choices").fill("")
        ask.click()
        expect(page.locator("#prediction")).to_have_text("blue")

        page.get_by_role("button", name="try an example").click()
        expect(page.get_by_label("Question")).not_to_have_value("What colour?")
        with page.expect_response("**/v1/answer") as answered:
            ask.click()
        assert answered.value.ok
    assert not faults
    assert all(url.removeprefix("blob:").startswith(str(client.base_url)) for url in requested)
