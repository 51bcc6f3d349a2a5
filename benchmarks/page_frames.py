"""Times the frames of a report in Chromium while its graph and its timeline are zoomed in and out.

    togi profile ../shared/models/onnx/light_densenet121.onnx -o report.html
    python benchmarks/page_frames.py report.html

A screen shows a frame every 16.7 ms. Headless Chromium draws without a GPU, so a desktop does better. The
processor time is that of the page's own thread: scripts, styles, layout and paint.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

FRAMES = 180
TURN_THE_WHEEL = """async (surface, frames) => {
    const box = surface.getBoundingClientRect();
    const at = { clientX: box.x + 0.4 * box.width, clientY: box.y + 0.5 * box.height, cancelable: true };
    const times = [];
    for (let frame = 0; frame < frames; frame++) {
        surface.dispatchEvent(new WheelEvent("wheel", { ...at, deltaY: frame % 60 < 30 ? -30 : 30 }));
        times.push(await new Promise(requestAnimationFrame));
    }
    return times;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("report", type=Path)
    report = parser.parse_args().report.resolve()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def processor_ms() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        page.goto(report.as_uri())
        page.wait_for_timeout(1000)
        print(f"{page.locator('.node').count()} kernels, opened in {processor_ms():.0f} ms of processor time")
        for view in ("graph", "timeline"):
            before = processor_ms()
            gaps = np.diff(page.locator(f".{view} .surface").first.evaluate(TURN_THE_WHEEL, FRAMES))
            median, worst = np.percentile(gaps, [50, 95])
            print(
                f"{view}: a frame every {median:.1f} ms (median), {worst:.1f} ms (95th percentile), "
                f"for {(processor_ms() - before) / FRAMES:.1f} ms of processor time"
            )


if __name__ == "__main__":
    main()
