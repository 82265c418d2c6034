"""Time a whole 600x450 JPEG in exported web apps, in one run of headless Chromium, and give their downloads.

    python benchmarks/web.py APP [OTHER_APP...] [--pictures 60]

Each APP is a folder from `skinedge export --target web`. The apps take turns on each drawn picture. The time
runs from the choice of the file to the answer in the page, less any pause that the app makes for painting.
The download is every file that a first visit asks for, from a server that does not compress.
"""

import base64
import functools
import io
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import click
import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from skinedge.drawn import lesion
from skinedge.text import table

WARM_UP = 5
TIMED = """async (jpeg) => {
  const chosen = new DataTransfer(), input = document.getElementById("file");
  chosen.items.add(new File([Uint8Array.from(atob(jpeg), (letter) => letter.charCodeAt(0))], "a.jpg"));
  input.files = chosen.files;
  const answer = document.getElementById("answer"), wait = setTimeout, start = performance.now();
  window.setTimeout = (then) => then();
  input.dispatchEvent(new Event("change"));
  await new Promise((shown) => {
    new MutationObserver((_, observer) => answer.hidden || shown(observer.disconnect()))
      .observe(answer, { attributeFilter: ["hidden"] });
  });
  window.setTimeout = wait;
  return [performance.now() - start, answer.dataset.label];
}"""


def visit(browser: Browser, folder: Path) -> tuple[Page, int]:
    """The app once it is saved, and the bytes that it took."""
    sent: set[str] = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            sent.add(self.translate_path(self.path))

    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=str(folder)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{server.server_port}/")
    page.get_by_text("Ready to work offline").wait_for(timeout=300_000)
    return page, sum(Path(path).stat().st_size for path in sent if Path(path).is_file())


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else "an unknown processor"


@click.command()
@click.argument(
    "apps", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--pictures", type=click.IntRange(1), default=60)
def main(apps: tuple[Path, ...], pictures: int) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        visits, rounds = [visit(browser, folder) for folder in apps], []
        for seed in range(WARM_UP + pictures):
            file = io.BytesIO()
            lesion(seed).save(file, "JPEG", quality=92)
            rounds.append(
                [page.evaluate(TIMED, base64.b64encode(file.getvalue()).decode()) for page, _ in visits]
            )
        # A refused picture skips the members, so it would flatter an app.
        times = np.array(
            [[ms for ms, _ in row] for row in rounds[WARM_UP:] if all(label for _, label in row)]
        )
        if not len(times):
            raise click.ClickException("no picture got a label from every app")
        click.echo(
            f"Chromium {browser.version} on {processor()}; {len(times)} pictures that every app labelled."
        )
    medians, p90s = np.percentile(times, [50, 90], axis=0)
    rows = [
        [str(folder), f"{median:.1f}", f"{p90:.1f}", f"{median / medians[0]:.2f}x", f"{size / 1e6:.1f}"]
        for folder, median, p90, (_, size) in zip(apps, medians, p90s, visits, strict=True)
    ]
    click.echo(table([["app", "median ms", "p90 ms", "of the first", "download MB"], *rows]))


if __name__ == "__main__":
    main()
