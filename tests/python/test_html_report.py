"""The web page is one offline file that works in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from debugging import Case, deep
from models import cnn, mobile_net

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
const press = (key) => document.activeElement.dispatchEvent(
  new KeyboardEvent("keydown", {key, bubbles: true}));
const inView = (node) => {
  const box = node.getBoundingClientRect();
  return box.width > 0 && box.top >= 0 && box.left >= 0
    && box.top < innerHeight && box.right <= innerWidth;
};
const result = (() => { %s })();
parent.document.querySelector("output").textContent = JSON.stringify(result);
</script>"""
FRAME = """<!doctype html><meta charset="utf-8"><output></output>
<iframe style="width: {width}px; height: 700px; border: 0" srcdoc="{page}"></iframe>"""


def browse(page, steps, width=1280):
    """Runs the script `steps` in the loaded page, and gives what it returns."""
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    driven = page.with_name("driven.html")
    # Chromium's window has a least width, so the page lies in a frame of the one wanted.
    framed = html.escape(page.read_text() + DRIVER % steps)
    driven.write_text(FRAME.format(width=width, page=framed))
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
    return json.loads(html.unescape(re.findall("<output>(.*?)</output>", process.stdout)[0]))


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


@pytest.fixture
def poor_run(job):
    """A page with steps, findings and many kinds of operator, and the run's JSON report."""
    work = job(mobile_net())
    page = work.folder / "page.html"
    return page, work.quantize("--min-range", 30, "--html-report", page, verify=True).report


def test_the_page_has_the_steps_and_one_speed(poor_run):
    page, report = poor_run
    steps, figures, totals = browse(
        page, 'return [texts("#steps li"), texts("#figures dd"), texts("#totals .figure")];'
    )
    assert steps == [
        f"{step['sqnr_db']:.1f} dB {step['name']}{'' if step['kept'] else ' (dropped)'}"
        for step in report["steps"]
    ]
    speedup = report["verification"]["speed"]["speedup"]
    assert f"{speedup:.2f}x float" in figures
    assert float(totals[0]) / float(totals[1]) == pytest.approx(speedup, rel=0.02)


def test_time_bars_share_one_scale_and_none_is_out_of_reach(poor_run):
    page, _ = poor_run

    def lengthen(match):
        data = json.loads(match[2])
        data["speed"] = {"float_ms": 140.0, "quantized_ms": 100.0, "speedup": 1.4}
        for key, name in ("float_profile", "A"), ("quantized_profile", "AVeryLongOperatorName"):
            kernels = [
                {"op": f"{name}{n}", "kind": "float", "count": 1, "ms": 30 - n} for n in range(15)
            ]
            data[key] |= {"kernels": kernels, "total_ms": sum(kernel["ms"] for kernel in kernels)}
        return match[1] + json.dumps(data)

    page.write_text(re.sub('(type="application/json">)(.*)', lengthen, page.read_text()))
    seen = browse(
        page,
        """const widths = (selector) =>
          all(selector).map((bar) => bar.getBoundingClientRect().width);
        const shown = widths(".halves i").filter(Boolean).length;
        all("#all-operators")[0].click();
        return {shown, totals: widths("#totals i"), bars: widths(".halves i")};""",
    )
    assert seen["shown"] == 2 * 12
    assert seen["totals"][0] / seen["totals"][1] == pytest.approx(1.4, rel=0.01)
    ratios = [a / b for a, b in zip(seen["bars"][:15], seen["bars"][15:], strict=True)]
    assert ratios == pytest.approx([1.4] * 15, rel=0.01)


@pytest.mark.parametrize("width", [1280, 390])
def test_findings_and_dots_bring_their_row_and_figures_into_view(poor_run, width):
    seen = browse(
        poor_run[0],
        """const follow = (node) => {
          scrollTo(0, 0);
          type("no such tensor");
          node.dispatchEvent(new Event("click"));
          const [row] = all("tr.chosen");
          return {layer: row.cells[2].textContent, name: row.cells[1].textContent,
                  shown: inView(row) && inView(all("#detail h3")[0]),
                  detail: texts("#detail h3")[0]};
        };
        const [link, dot] = [all("#diagnosis .link")[0], all("#depth circle").at(-1)];
        return [{...follow(link), from: link.textContent},
                {...follow(dot), from: dot.textContent}];""",
        width,
    )
    finding, dot = seen
    assert finding["from"].startswith(finding["layer"] + ":")
    assert dot["from"].startswith(dot["name"] + " (")
    assert all(each["shown"] and each["detail"] == each["name"] for each in seen)


def test_the_keyboard_reaches_the_chart_and_the_rows(poor_run):
    seen = browse(
        poor_run[0],
        """const [chart] = all("#depth .chart");
        chart.focus();
        const along = ["Home", "ArrowRight", "ArrowLeft"].map(
          (key) => (press(key), texts("#readout")[0]));
        press("Enter");
        const entered = document.activeElement.cells[1].textContent;
        const down = ["Home", "ArrowDown", "ArrowDown", "ArrowUp"].map(
          (key) => (press(key), document.activeElement.sectionRowIndex));
        const stops = all("tr[tabindex='0']").length;
        return {tab: chart.tabIndex, along, entered, down, stops};""",
    )
    assert seen["along"][0] == seen["along"][2] != seen["along"][1]
    assert f" {seen['entered']}: " in seen["along"][0]
    assert (seen["tab"], seen["down"], seen["stops"]) == (0, [0, 1, 2, 1], 1)


def test_the_page_fits_a_phone(poor_run):
    seen = browse(
        poor_run[0],
        """all("#tensors")[0].scrollIntoView();
        return {
          height: all("#depth svg")[0].getBoundingClientRect().height,
          overflow: document.documentElement.scrollWidth - innerWidth,
          columns: all("th").filter(inView).map((header) => header.textContent),
        };""",
        390,
    )
    assert seen["height"] > 200
    assert seen["overflow"] <= 0
    assert seen["columns"] == ["Tensor", "Layer", "Own dB", "So far dB"]
