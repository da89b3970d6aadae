"""Drives headless Chromium through the DevTools protocol, over a pipe."""
import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-extensions",
         "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
         "--remote-debugging-pipe"]
PATIENCE_SECONDS = 120
NEXT_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Browser:
    """One tab. `problems` has what the page threw or was refused, `requests` what it asked for."""

    def __init__(self, webgl=False):
        self.home = tempfile.mkdtemp(prefix="sonde-browser-")
        flags = FLAGS + ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={self.home}"]
        flags += ["--enable-unsafe-swiftshader"] * webgl
        # Chromium wants its end of the pipe as descriptors 3 and 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", "chromium", *flags],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0,
            env={**os.environ, "HOME": self.home, "XDG_CACHE_HOME": self.home, "TMPDIR": self.home})
        self.unread, self.serial, self.session = b"", 0, {}
        self.problems, self.requests, self.is_loaded = [], [], False
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        self.process.stdin.write(b'{"id": 0, "method": "Browser.close"}\0')
        self.process.stdin.close()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.process.stdout.close()
        shutil.rmtree(self.home, ignore_errors=True)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "no answer"
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        event, details = message.get("method"), message.get("params")
        if event == "Runtime.exceptionThrown" or (
                event == "Log.entryAdded" and details["entry"]["level"] == "error"):
            self.problems.append(details)
        elif event == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif event == "Page.loadEventFired":
            self.is_loaded = True
        return message

    def call(self, method, **params):
        self.serial += 1
        request = {"id": self.serial, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.serial:
            pass
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True,
                           returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, condition):
        self.evaluate(f"new Promise(done => {{ const look = () => ({condition}) ? done() : "
                      "setTimeout(look, 20); look(); })")

    def visit(self, url, scheme="light", size=(1280, 800)):
        self.call("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[
            {"name": "prefers-color-scheme", "value": scheme},
            {"name": "prefers-reduced-motion", "value": "reduce"}])
        self.problems, self.requests, self.is_loaded = [], [], False
        self.call("Page.navigate", url=url)
        while not self.is_loaded:
            self.receive()

    def open(self, path, **options):
        """Returns once the flame graph is drawn, or has failed."""
        self.visit(Path(path).resolve().as_uri(), **options)
        self.wait_until("performance.getEntriesByName('drawn').length || "
                        "document.querySelector('#summary')?.innerText.includes('cannot')")
        self.evaluate(NEXT_PAINT)

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".map(element => element.textContent)")

    def text(self, selector):
        return self.texts(selector)[0]

    def rows(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector + ' tr')})]"
                             ".map(row => [...row.cells].map(cell => cell.textContent))")

    def point(self, selector, across=0.5, down=5):
        """`across` is a share of the element's width, and `down` is in pixels."""
        box = self.evaluate(f"document.querySelector({json.dumps(selector)})"
                            ".getBoundingClientRect().toJSON()")
        return {"x": box["left"] + across * box["width"], "y": box["top"] + down}

    def mouse(self, kind, point, **options):
        self.call("Input.dispatchMouseEvent", type=kind, **point, **options)

    def drag(self, start, end, **options):
        self.mouse("mousePressed", start, button="left", clickCount=1, **options)
        if end != start:
            self.mouse("mouseMoved", end, button="left", buttons=1)
        self.mouse("mouseReleased", end, button="left", clickCount=1, **options)
        self.evaluate(NEXT_PAINT)

    def click(self, *where, **options):
        point = self.point(*where)
        self.drag(point, point, **options)

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      text=key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
            self.evaluate(NEXT_PAINT)

    def type(self, text):
        self.call("Input.insertText", text=text)
        self.evaluate(NEXT_PAINT)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
