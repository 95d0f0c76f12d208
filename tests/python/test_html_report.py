"""The web page is one offline file that works in a real browser."""

import json
import re
import shlex

import judge
import numpy as np
import onnx
import pytest
from browsers import BROWSERS, Browser
from command import onnxq
from debugging import Case, deep, edited, scale_initializer
from models import cnn, draw_samples, initializers, mobile_net, transformer

HOSTILE = "</script><img src=x onerror=document.title='run'><!--<script>"


@pytest.fixture(params=BROWSERS, scope="module")
def browse(request, tmp_path_factory):
    return Browser(request.param, tmp_path_factory.mktemp("profile"))


def edit_data(page, edit):
    def rewrite(match):
        data = json.loads(match[2])
        edit(data)
        return match[1] + json.dumps(data)

    page.write_text(re.sub('(type="application/json">)(.*)', rewrite, page.read_text()))


@pytest.fixture
def long_page(job):
    """Loading 2,000 layers takes the runtime long, so the data of 20 are repeated instead."""
    work = Case(job(deep(20), count=4)).by_ort()
    page = work.job.folder / "page.html"
    work.debug("--html-report", page)

    def repeat(data):
        for key in ("weights", "activations"):
            data[key] = [
                tensor | {"name": f"block{n}/{tensor['name']}", "depth": 1000 * n + tensor["depth"]}
                for n in range(100)
                for tensor in data[key]
            ]

    edit_data(page, repeat)
    return page


def test_hostile_names_stay_text(browse, job):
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


def test_two_thousand_layers_can_be_sorted_and_filtered(browse, long_page):
    seen = browse(
        long_page,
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


def test_a_page_of_weights_alone(browse, job):
    work = Case(job(cnn())).by_ort()
    page = work.job.folder / "page.html"
    work.debug("--skip-activations", "--html-report", page)
    seen = browse(page, 'return [all("tbody tr").length, all("#time")[0].hidden];')
    assert seen == [3, True]


def test_quantize_writes_the_page(browse, job, effort):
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


def test_the_page_has_the_steps_and_one_speed(browse, poor_run):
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


def test_time_bars_share_one_scale_and_none_is_out_of_reach(browse, poor_run):
    page, _ = poor_run

    def lengthen(data):
        data["speed"] = {"float_ms": 140.0, "quantized_ms": 100.0, "speedup": 1.4}
        for key, name in ("float_profile", "A"), ("quantized_profile", "AVeryLongOperatorName"):
            kernels = [
                {"op": f"{name}{n}", "kind": "float", "count": 1, "ms": 30 - n} for n in range(15)
            ]
            data[key] |= {"kernels": kernels, "total_ms": sum(kernel["ms"] for kernel in kernels)}

    edit_data(page, lengthen)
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
def test_findings_and_dots_bring_their_row_and_figures_into_view(browse, poor_run, width):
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


def test_the_keyboard_reaches_the_chart_and_the_rows(browse, poor_run):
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


def test_the_page_fits_a_phone(browse, poor_run):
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


def test_after_any_sort_or_filter_the_rows_start_at_the_top_with_one_tab_stop(browse, long_page):
    seen = browse(
        long_page,
        """const [list] = all("#tensors .scroll");
        const after = (change) => {
          list.scrollTop = 900;
          change();
          return [list.scrollTop, all("tbody tr").filter((row) => row.tabIndex === 0).length];
        };
        const sorts = all("th button").flatMap((each) => [each, each]);
        const [kind] = all("#kind");
        return [...sorts.map((header) => after(() => header.click())), after(() => type("block")),
          after(() => { kind.value = "weight"; kind.dispatchEvent(new Event("change")); })];""",
    )
    assert len(seen) > 20
    assert all(each == [0, 1] for each in seen)


@pytest.mark.parametrize("width", [1280, 800, 390])
def test_no_name_time_or_column_is_cut(browse, job, width):
    work = Case(job(mobile_net())).by_ort()
    page = work.job.folder / "page.html"
    work.debug("--sensitivity", "--html-report", page)

    def lengthen(data):
        stem = "/model/encoder/layers.11/self_attn/" * 2 + "x" * 40
        for entry in data["weights"] + data["activations"] + data["sensitivity"]:
            entry |= {key: stem + entry[key] for key in ("name", "layer") if key in entry}
        data["speed"] = {"float_ms": 0.00123, "quantized_ms": 0.00456, "speedup": 0.27}
        data["quantized_profile"]["kernels"][0]["op"] = "SkipSimplifiedLayerNormalization" * 2

    edit_data(page, lengthen)
    seen = browse(
        page,
        """all("#all-operators")[0].click();
        const isCut = (node) => node.scrollWidth > node.clientWidth + 1;
        const isBroken = (node) => node.offsetHeight > 25;
        return {
          cut: all("html, .scroll, td, .bars > span").filter(isCut).map((n) => n.textContent),
          broken: all(".figure").filter(isBroken).map((node) => node.textContent),
          hidden: all("th").filter((header) => !header.offsetWidth).length,
        };""",
        width,
    )
    assert seen["cut"] == seen["broken"] == []
    assert width < 1280 or seen["hidden"] == 0


def test_every_kernel_in_float_is_named(browse, job):
    work = Case(job(transformer())).by_ort()
    page = work.job.folder / "page.html"
    work.debug("--html-report", page)
    listed, labels = browse(page, 'return [texts("#time li")[0], texts(".halves span")];')
    in_float = [k for k in work.inspect()["kernels"] if k["kind"] == "float"]
    assert len(in_float) > 3
    for kernel in in_float:
        name = f"{kernel['op']} \u00d7{kernel['count']}"
        assert name in listed
        assert f"{name} float" in labels


def test_a_tensor_has_red_bars_exactly_if_it_is_clipped(browse, job):
    work = Case(job(cnn())).by_ort(per_channel=True)

    def narrow(model):
        # Only just, and only in the narrower channels: those values lie inside the widest range.
        scale_initializer(model, "x_scale", 0.99)
        scale_initializer(model, "wb_scale", np.where(np.arange(8) == quietest, 0.7, 1))

    scales = initializers(onnx.load(work.quantized))["wb_scale"]
    quietest = scales.argmin()
    edited(work.quantized, narrow)
    page = work.job.folder / "page.html"
    report = work.debug("--html-report", page)
    seen = browse(
        page,
        """const isVisible = (bar) => bar.getBBox().width >= 2 && bar.getBBox().height >= 2;
        return all("tbody tr").filter(
          (row) => (row.click(), all("#detail svg .cut").some(isVisible))
        ).map((row) => row.cells[1].textContent);""",
    )
    clipped = {t["name"] for t in report["weights"] + report["activations"] if t.get("clipped")}
    assert set(seen) == clipped >= {"x", "wb"}
    assert "wa" not in seen


def test_the_command_has_a_caption_follows_the_findings_and_helps(browse, poor_run):
    page, _ = poor_run
    titles, caption, line = browse(
        page, 'return [texts("#diagnosis .link"), texts("figcaption")[0], texts("#command")[0]];'
    )
    assert any("unused range" in title for title in titles)
    assert "without --min-range 30 (unused range)" in caption
    assert "--min-range" not in line
    onnxq(*shlex.split(line)[1:])
    unseen = draw_samples(mobile_net(), 8, seed=1)
    exact, before, after = (
        judge.infer(page.with_name(name), unseen)["y"]
        for name in ("model.onnx", "int8.onnx", "int8.retry.onnx")
    )
    assert judge.sqnr(exact, after) > judge.sqnr(exact, before) + 6
