"""The web page is one offline file that works in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from debugging import Case, deep
from models import cnn

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = "</script><img src=x onerror=document.title='run'><!--<script>"

# Appended to the page: collects what `steps` returns, for --dump-dom to bring back.
DRIVER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const type = (words) => {
  all("#filter")[0].value = words;
  all("#filter")[0].dispatchEvent(new Event("input"));
};
const result = (() => { %s })();
document.body.replaceChildren(Object.assign(document.createElement("output"), {
  textContent: JSON.stringify(result),
}));
</script>"""


def browse(page, steps):
    """Runs the script `steps` in the loaded page, and gives what it returns."""
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    driven = page.with_name("driven.html")
    driven.write_text(page.read_text() + DRIVER % steps)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--enable-logging=stderr",
        f"--user-data-dir={page.parent / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    process = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", driven.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert "CONSOLE" not in process.stderr
    return json.loads(html.unescape(re.findall("<output>(.*)</output>", process.stdout)[0]))


def test_hostile_names_stay_text(job):
    model = cnn()
    model.graph.node[0].name = model.graph.node[1].output[0] = model.graph.node[2].input[0] = (
        HOSTILE
    )
    work = Case(job(model)).by_ort()
    page = work.job.folder / "page.html"
    report = work.debug("--sensitivity", "--html-report", page)
    assert "<img" not in page.read_text()
    assert not re.search(r"\b(src|href)=[\"']|url\(|@import", page.read_text())
    seen = browse(
        page,
        """type("onerror");
        const row = all("tbody tr").find((tr) => tr.cells[1].textContent.includes("onerror"));
        row.click();
        const colour = () => getComputedStyle(document.body).backgroundColor;
        const before = colour();
        all("#theme")[0].click();
        return {
          title: document.title, images: all("img").length, verdict: texts("h1")[0],
          chosen: texts("#detail h3")[0], bins: all("#detail .bin").length,
          ranges: all("#detail .codes").length, operators: texts("#time .bars span").join(),
          themes: new Set([before, colour()]).size,
        };""",
    )
    assert "QLinearConv" in seen.pop("operators")
    assert seen == {
        "title": "int8.onnx - onnxq report",
        "images": 0,
        "verdict": report["verdict"]["text"],
        "chosen": HOSTILE,
        "bins": 64,
        "ranges": 1,
        "themes": 2,
    }


def test_two_thousand_layers_can_be_sorted_and_filtered(job):
    work = Case(job(deep(20), count=4)).by_ort()
    page = work.job.folder / "page.html"
    work.debug("--html-report", page)

    # Loading so deep a model takes the runtime long, so the page's data is repeated instead.
    def repeat(match):
        data = json.loads(match[2])
        for key in ("weights", "activations"):
            data[key] = [
                {
                    **tensor,
                    "name": f"block{n}/{tensor['name']}",
                    "depth": 1000 * n + tensor["depth"],
                }
                for n in range(100)
                for tensor in data[key]
            ]
        return match[1] + json.dumps(data)

    page.write_text(re.sub('(type="application/json">)(.*)', repeat, page.read_text()))
    seen = browse(
        page,
        """const column = (n) => texts(`tbody td:nth-child(${n})`);
        const counts = texts("#count");
        all("#more")[0].click();
        counts.push(texts("#count")[0]);
        const worstFirst = column(5).map(Number);
        all("#sort-own")[0].click();
        const bestFirst = column(5).map(Number);
        type("BLOCK73/w1");
        all("#sort-name")[0].click();
        const dots = all("#depth circle").length;
        return {counts, worstFirst, bestFirst, names: column(2), dots};""",
    )
    assert seen["counts"] == ["200 of 4100 shown", "400 of 4100 shown"]
    assert seen["worstFirst"] == sorted(seen["worstFirst"])
    assert seen["bestFirst"] == sorted(seen["bestFirst"], reverse=True)
    assert seen["worstFirst"][0] < seen["bestFirst"][0]
    assert seen["names"] == [f"block73/w{n}" for n in (1, *range(10, 20))]
    assert seen["dots"] == 2 * 2100 + 2000


def test_a_page_of_weights_alone(job):
    work = Case(job(cnn())).by_ort()
    page = work.job.folder / "page.html"
    work.debug("--skip-activations", "--html-report", page)
    seen = browse(page, 'return [all("tbody tr").length, all("#time")[0].hidden];')
    assert seen == [3, True]


def test_quantize_writes_the_page(job, effort):
    work = job(cnn())
    page = work.folder / "page.html"
    result = work.quantize("--effort", effort, "--html-report", page, verify=True)
    verdict, rows = browse(page, 'return [texts("h1")[0], texts("tbody td:nth-child(2)")];')
    assert f"{result.report['verification']['worst_sqnr_db']:.1f} dB" in verdict
    assert {"x", "ra", "rb", "wa", "wb", "wy"} <= set(rows)
