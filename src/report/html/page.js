"use strict";
// Names come from a model, so they only ever enter the page as text nodes.

const report = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const fixed = (digits) => (value) => (value == null ? "" : value.toFixed(digits));
const percent = (digits) => (value) => (value == null ? "" : `${(100 * value).toFixed(digits)}%`);
const smallShare = (value) => (value > 0 && value < 1e-4 ? "<0.01%" : percent(2)(value));
const short = (value) => String(Number(value.toPrecision(3)));
const decibels = (value) => `${value.toFixed(1)} dB`;
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const present = (items, key) => items.map((item) => item[key]).filter((value) => value != null);
const fileName = (file) => file.path.split("/").pop();

function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${short(count / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** Any part of a name may be what tells it apart, so none is cut. It wraps after its separators. */
const wrapping = (name) => name.split(/(?<=[/._:])/).flatMap((part) => [part, html("wbr")]);

/** The text, with what lies between backticks as code. */
const withCode = (text) => text.split("`").map((piece, i) => (i % 2 ? html("code", {}, piece) : piece));

function showList(section, items) {
  find(section).hidden = items.length === 0;
  find(`${section} > ul`).append(...items.map((parts) => html("li", {}, ...parts)));
}

function showLegend(section, entries) {
  find(`${section} .legend`).append(
    ...entries.map(([tone, label]) => html("span", { class: tone }, label)));
}

function button(label, action, attributes = { class: "link" }) {
  const node = html("button", { type: "button", ...attributes }, label);
  node.addEventListener("click", () => action(node));
  return node;
}

/** "a, b and 3 more" for each distinct key. A click on the end shows the rest. */
function grouped(items, keyOf, nameOf) {
  return [...Map.groupBy(items, keyOf)].map(([key, group]) => {
    const names = group.map(nameOf);
    const rest = button(`and ${names.length - 4} more`, (node) => node.replaceWith(names.slice(4).join(", ")));
    return [html("b", {}, key), ": ", names.slice(0, 4).join(", "), ...(names.length > 4 ? [", ", rest] : [])];
  });
}

const effects = new Map(report.sensitivity.map((layer) => [layer.layer, layer]));
const tensors = [
  ...report.activations.map((tensor) => ({
    ...tensor,
    kind: "activation",
    own: tensor.qdq_sqnr_db,
    total: tensor.sqnr_db,
    effect: effects.get(tensor.layer)?.activations_sqnr_db,
  })),
  ...report.weights.map((tensor) => ({
    ...tensor,
    kind: tensor.bias ? "bias" : "weight",
    own: Math.min(tensor.sqnr_db, tensor.channel_sqnr_db ?? Infinity),
    effect: tensor.bias ? undefined : effects.get(tensor.layer)?.weights_sqnr_db,
  })),
].sort((a, b) => a.depth - b.depth || (b.total ?? 0) - (a.total ?? 0));
const layerNumbers = new Map([...new Set(present(tensors, "depth"))].map((d, i) => [d, i + 1]));
for (const tensor of tensors) tensor.position = layerNumbers.get(tensor.depth);

function showVerdict() {
  const [before, after] = [report.float_model, report.quantized_model];
  document.title = `${fileName(after)} - onnxq report`;
  find("#subject").textContent =
    `onnxq ${report.onnxq_version}: ${fileName(after)} against ${fileName(before)}, tensors on ` +
    `${report.samples} samples, ONNX Runtime ${report.runtime_version}`;
  find("#verdict").className = report.verdict.level;
  find("h1").textContent = report.verdict.text;
  const figures = [];
  const addWorst = (label, key, format) => {
    const values = present(report.outputs, key);
    if (values.length) figures.push([label, format(least(values))]);
  };
  const { task, speed } = report;
  if (task) figures.push([`${task.name}: ${task.metric.replaceAll("_", " ")}`, `${task.score.toFixed(3)} \u00b1 ${task.uncertainty.toFixed(3)}`]);
  addWorst("Output SQNR", "sqnr_db", decibels);
  addWorst("Worst sample", "worst_sample_sqnr_db", decibels);
  if (!task) addWorst("Top-1 agreement", "top1_agreement", percent(1));
  figures.push(["Speed", speed ? `${speed.speedup.toFixed(2)}x float` : "not measured"]);
  figures.push(["Size", `${bytes(before.bytes)} \u2192 ${bytes(after.bytes)}`]);
  find("#figures").append(
    ...figures.map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value))));
  find("#warnings").append(...report.warnings.map((text) => html("li", {}, ...withCode(text))));
}

function showSteps() {
  find("#steps").hidden = report.steps.length === 0;
  find("#steps ol").append(...report.steps.map(({ name, kept, sqnr_db }) =>
    html("li", { class: kept ? "kept" : "dropped" }, html("b", {}, decibels(sqnr_db)), ` ${name}${kept ? "" : " (dropped)"}`)));
}

function findingTitle({ layer, cause, text }) {
  const ofLayer = tensors.filter((tensor) => tensor.layer === layer);
  const tensor = ofLayer.find(({ name }) => text.includes(`\`${name}\``)) ?? ofLayer[0];
  const title = layer ? `${layer}: ${cause}.` : `${cause}.`;
  return tensor ? button(title, () => reveal(tensor)) : html("b", {}, title);
}

function showDiagnosis() {
  showList("#diagnosis", report.findings.map((finding) => [findingTitle(finding), " ", ...withCode(finding.text)]));
  find("#command-reason").append(...withCode(report.command_reason));
  find("#command").textContent = report.command;
}

function showDepth() {
  const ofKind = (kind) => tensors.filter((tensor) => tensor.kind === kind);
  const series = [
    ["total", "Activations against float: where error arrives", ofKind("activation"), "total"],
    ["own", "Across each Q/DQ pair: where it is made", ofKind("activation"), "own"],
    ["weights", "Weights", ofKind("weight"), "own"],
    ["effect", "Output, with only this quantized", tensors, "effect"],
  ].map(([tone, label, items, key]) => ({ tone, label, key, items: items.filter((t) => t[key] != null) }))
    .filter(({ items }) => items.length);
  find("#depth").hidden = series.length === 0;
  if (series.length === 0) return;
  showLegend("#depth", series.map(({ tone, label }) => [tone, label]));
  drawDepth(series);
  addEventListener("resize", () => drawDepth(series));

  const plotted = tensors.filter((tensor) => tensor.kind !== "bias");
  find("#depth .chart").addEventListener("keydown", (event) => {
    const at = plotted.indexOf(chosen);
    const next = plotted[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: plotted.length - 1 }[event.key]];
    if (next) choose(next);
    if (event.key === "Enter") reveal(chosen);
    if (next) event.preventDefault();
  });
}

let moveCursor = () => {};

function drawDepth(series) {
  // An exact tensor scores some 300 dB, which would flatten the rest; such points sit on the edge.
  const values = series.flatMap(({ items, key }) => present(items, key));
  const bottom = Math.max(-40, Math.min(20, 10 * Math.floor(least(values) / 10)));
  const top = Math.min(70, Math.max(40, 10 * Math.ceil(most(values) / 10)));
  // Drawn at its real size, so that it keeps its height and its text on a phone.
  const [width, height, left, margin] = [Math.max(find("#depth .chart").clientWidth, 240), 230, 34, 22];
  const last = layerNumbers.size;
  const x = (tensor) => left + 8 + ((tensor.position - 1) / Math.max(last - 1, 1)) * (width - left - 16);
  const y = (db) => 8 + ((top - Math.min(Math.max(db, bottom), top)) / (top - bottom)) * (height - margin - 8);
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "SQNR by layer" });
  for (let db = bottom; db <= top; db += 10) {
    chart.append(
      svg("line", { class: "grid", x1: left, x2: width, y1: y(db), y2: y(db) }),
      svg("text", { x: left - 6, y: y(db) + 4, "text-anchor": "end" }, db));
  }
  chart.append(
    svg("text", { x: left, y: height - 3 }, "layer 1"),
    svg("text", { x: width, y: height - 3, "text-anchor": "end" }, `layer ${last}`));
  for (const { tone, label, key, items } of series.toReversed()) {
    const group = svg("g", { class: tone });
    if (tone === "total") group.append(svg("polyline", { points: items.map((t) => `${x(t)},${y(t[key])}`).join(" ") }));
    for (const tensor of items) {
      const dot = svg("circle", { cx: x(tensor), cy: y(tensor[key]), r: last > 300 ? 1.6 : 3 },
        svg("title", {}, `${tensor.name} (${tensor.op})\n${label}: ${decibels(tensor[key])}`));
      dot.addEventListener("click", () => reveal(tensor));
      group.append(dot);
    }
    chart.append(group);
  }
  const cursor = svg("line", { class: "cursor", y1: 0, y2: height - margin, "pointer-events": "none" });
  chart.append(cursor);
  moveCursor = (tensor) => fill(cursor, { x1: x(tensor), x2: x(tensor) }, []);
  if (chosen) moveCursor(chosen);
  find("#depth .chart").replaceChildren(chart);
}

function histogram(tensor) {
  const [width, height, floor] = [320, 150, 130];
  const [lowest, highest] = tensor.range;
  const [first, last] = tensor.encoded_range ?? tensor.range;
  const [from, to] = [Math.min(lowest, first), Math.max(highest, last)];
  const x = (value) => 2 + ((value - from) / (to - from || 1)) * (width - 4);
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Histogram" });
  if (tensor.encoded_range)
    chart.append(svg("rect", { class: "codes", x: x(first), width: Math.abs(x(last) - x(first)), y: 1, height: floor - 1 }));
  const tallest = Math.log1p(most(tensor.histogram)) || 1;
  const step = (highest - lowest) / tensor.histogram.length;
  const bar = (name, count, i, smallest) => {
    const size = Math.max((Math.log1p(count) / tallest) * (floor - 8), smallest);
    const [start, end] = [x(lowest + i * step), x(lowest + (i + 1) * step)];
    return svg("rect", { class: name, x: start, width: Math.max(smallest, end - start - 0.6), y: floor - size, height: size });
  };
  chart.append(...tensor.histogram.map((count, i) => bar("bin", count, i, count ? 0.5 : 0)));
  // They were counted apart, since a channel may clip values that lie inside the widest range.
  chart.append(...(tensor.clipped_histogram ?? []).flatMap((count, i) => (count ? bar("cut", count, i, 3) : [])));
  chart.append(
    svg("text", { x: 0, y: height - 4 }, short(from)),
    svg("text", { x: width, y: height - 4, "text-anchor": "end" }, short(to)));
  return chart;
}

const rows = new Map();
let chosen;
let includeRow = () => {};

/** One row is a tab stop, and arrow keys reach the others: the chosen one if it is in the table. */
function markRows() {
  const stop = rows.get(chosen)?.isConnected ? rows.get(chosen) : find("tbody tr");
  for (const row of find("tbody").rows) {
    row.classList.toggle("chosen", row === rows.get(chosen));
    row.tabIndex = row === stop ? 0 : -1;
  }
}

/** Brings the tensor's row and its figures into view, whatever the filter was. */
function reveal(tensor) {
  choose(tensor);
  includeRow(tensor);
  find("#tensors .split").scrollIntoView({ block: "nearest" });
  rows.get(tensor).scrollIntoView({ block: "nearest" });
  rows.get(tensor).focus({ preventScroll: true });
}

function choose(tensor) {
  chosen = tensor;
  markRows();
  moveCursor(tensor);
  const levels = [["Own", tensor.own], ["So far", tensor.total], ["Output", tensor.effect]]
    .filter(([, value]) => value != null).map(([label, value]) => `${label.toLowerCase()} ${decibels(value)}`).join(", ");
  find("#readout").textContent = `${tensor.layer}, ${tensor.kind} ${tensor.name}: ${levels}`;
  const span = (range) => range && `${short(range[0])} to ${short(range[1])}`;
  const facts = [
    ["Layer", `${tensor.layer} (${tensor.op})`],
    ["SQNR", levels],
    ["Codes", `${tensor.type}, one scale per ${tensor.per_channel ? "channel" : "tensor"}`],
    ["Values", span(tensor.range)],
    [tensor.per_channel ? "Widest range" : "Chosen range", span(tensor.encoded_range)],
    ["Clipped", tensor.clipped > 0 && smallShare(tensor.clipped)],
    ["As a whole", tensor.channel_sqnr_db != null && `${decibels(tensor.sqnr_db)}; ${decibels(tensor.channel_sqnr_db)} with each channel counting the same`],
    ["Reference", tensor.fitted && "rescaled by fitted channel factors"],
    ["Risk", tensor.may_saturate && "can saturate on x86 without VNNI"],
  ].filter(([, value]) => value);
  find("#detail").replaceChildren(
    html("h3", {}, tensor.name),
    html("figure", {}, histogram(tensor),
      html("figcaption", { class: "note" }, "Non-zero values, on a log scale. Green is the chosen range; red is clipped.")),
    html("dl", {}, ...facts.flatMap(([label, value]) => [html("dt", {}, label), html("dd", {}, value)])));
}

function showTable() {
  const columns = [
    { key: "position", label: "#", hint: "The layer's place in the network", format: String },
    { key: "name", label: "Tensor", hint: "Its name in the float model" },
    { key: "layer", label: "Layer", hint: "The layer that the tensor belongs to" },
    { key: "kind", label: "Kind", hint: "Activation, weight or bias" },
    { key: "own", label: "Own dB", hint: "SQNR of its own rounding", format: fixed(1), graded: true },
    { key: "total", label: "So far dB", hint: "SQNR against the float model", format: fixed(1), graded: true },
    { key: "effect", label: "Output dB", hint: "Output SQNR with only this quantized", format: fixed(1), graded: true },
    { key: "op", label: "Operator", hint: "That of the layer" },
    { key: "cosine", label: "Cosine", hint: "Against the float model", format: fixed(4) },
    { key: "clipped", label: "Clipped", hint: "Values outside the range", format: smallShare },
    { key: "codes_used", label: "Codes", hint: "Codes that occur", format: percent(0) },
    { key: "channel_spread", label: "Spread", hint: "Widest channel over the median one", format: fixed(1) },
  ].filter(({ key }) => present(tensors, key).length);
  // A phone has room for the names and the decibels.
  const classOf = ({ key, format, graded }) =>
    `${format ? "" : `words ${key}`}${graded || ["name", "layer"].includes(key) ? "" : " minor"}`;
  find("#tensors").hidden = tensors.length === 0;
  if (tensors.length === 0) return;

  // Laying out thousands of rows on each keystroke would stall the filter.
  const pageSize = 200;
  const state = { key: effects.size ? "effect" : "own", direction: 1, shown: pageSize };
  let kept = [];

  function makeRow(tensor) {
    const row = html("tr", {}, ...columns.map((column) => {
      const { key, format, graded } = column;
      const value = tensor[key];
      if (!format) return html("td", { class: classOf(column) }, ...(["name", "layer"].includes(key) ? wrapping(value) : [value]));
      const grade = graded && value != null && value < 30 ? (value < 20 ? "poor" : "fair") : "";
      const alarm = key === "clipped" && value > 0 ? "cut" : "";
      return html("td", { class: `${grade} ${alarm} ${classOf(column)}` }, format(value));
    }));
    row.addEventListener("focus", () => choose(tensor));
    row.addEventListener("click", () => choose(tensor));
    row.addEventListener("keydown", (event) => {
      const at = kept.indexOf(tensor);
      const next = kept[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: kept.length - 1 }[event.key]];
      if (!next) return;
      event.preventDefault();
      reveal(next);
    });
    rows.set(tensor, row);
    return row;
  }

  function compare(a, b) {
    const [p, q] = [a[state.key], b[state.key]];
    if (p == null || q == null) return (p == null) - (q == null);
    return state.direction * (typeof p === "string" ? p.localeCompare(q, "en", { numeric: true }) : p - q);
  }

  function update(change = {}) {
    Object.assign(state, { shown: pageSize }, change);
    const [words, kind] = [find("#filter").value.toLowerCase(), find("#kind").value];
    kept = tensors
      .filter((t) => (kind ? t.kind === kind : t.kind !== "bias"))
      .filter((t) => [t.name, t.layer, t.op].some((text) => text.toLowerCase().includes(words)))
      .sort(compare);
    find("tbody").replaceChildren(...kept.slice(0, state.shown).map((t) => rows.get(t) ?? makeRow(t)));
    find("#count").textContent = `${Math.min(state.shown, kept.length)} of ${kept.length} shown`;
    find("#more").hidden = kept.length <= state.shown;
    for (const { key, header } of columns)
      header.ariaSort = key !== state.key ? null : state.direction > 0 ? "ascending" : "descending";
    if (kept.length && !kept.includes(chosen)) choose(kept[0]);
    markRows();
  }

  /** Another order or filter makes another list, which is read from its top. */
  function startAgain(change) {
    update(change);
    find("#tensors .scroll").scrollTop = 0;
  }

  for (const column of columns) {
    const { key, label, hint } = column;
    const sort = () => startAgain({ key, direction: key === state.key ? -state.direction : 1 });
    column.header = html("th", { class: classOf(column) }, button(label, sort, { title: hint, id: `sort-${key}` }));
    find("thead tr").append(column.header);
  }
  includeRow = (tensor) => {
    if (!kept.includes(tensor)) {
      find("#filter").value = "";
      find("#kind").value = tensor.kind === "bias" ? "bias" : "";
      update();
    }
    if (kept.indexOf(tensor) >= state.shown) update({ shown: kept.indexOf(tensor) + pageSize });
  };
  find("#filter").addEventListener("input", () => startAgain());
  find("#kind").addEventListener("change", () => startAgain());
  find("#more").addEventListener("click", () => update({ shown: state.shown * 2 }));
  update();
}

function showTime() {
  // The profiler slows each kernel a little. Its shares are applied to the times that the verdict's
  // speed comes from, so that the page has one figure for each model.
  const profiles = [
    ["Float", report.float_profile, report.speed?.float_ms],
    ["Quantized", report.quantized_profile, report.speed?.quantized_ms],
  ].filter(([, profile, total]) => profile?.total_ms != null && total != null)
    .map(([label, { kernels, total_ms }, total]) => ({
      label, total, kernels: kernels.map((kernel) => ({ ...kernel, ms: (kernel.ms * total) / (total_ms || 1) })),
    }));
  const { kernels: ran = [], fallbacks = [] } = report.quantized_profile ?? {};
  const inFloat = ran.filter(({ kind }) => kind === "float").map(({ op, count }) => `${op} \u00d7${count}`);
  // Reasons are known only where integers end. The nodes after those are in float too.
  showList("#time", [
    ...(inFloat.length ? [[html("b", {}, "All kernels in float"), `: ${inFloat.join(", ")}`]] : []),
    ...grouped(fallbacks, (fallback) => `${fallback.op} in float, as ${fallback.reason}`, (fallback) => fallback.node),
  ]);
  find("#time").hidden = profiles.length === 0;
  showLegend("#time", [["integer", "Integers"], ["float", "Float"], ["conversion", "Conversions and layout"]]);
  const bar = (kind, share) => html("i", { class: kind, style: `width: max(1px, ${100 * share}%)` });
  const slowest = most(present(profiles, "total")) || 1;
  const longest = most(profiles.flatMap(({ kernels }) => present(kernels, "ms"))) || 1;
  const shownAtFirst = 12;
  for (const { label, total, kernels } of profiles) {
    const byKind = [...Map.groupBy(kernels, ({ kind }) => kind)].sort()
      .map(([kind, group]) => bar(kind, present(group, "ms").reduce((a, b) => a + b, 0) / slowest));
    find("#totals").append(
      html("span", {}, label), html("div", { class: "stack" }, ...byKind), html("span", { class: "figure" }, short(total)));
    const bars = kernels.flatMap(({ op, count, kind, ms }, i) => {
      const cells = [html("span", {}, `${op} \u00d7${count} `, html("small", {}, kind)), bar(kind, ms / longest), html("span", { class: "figure" }, short(ms))];
      for (const cell of cells) cell.hidden = i >= shownAtFirst;
      return cells;
    });
    find("#time .halves").append(html("div", {}, html("h3", {}, label), html("div", { class: "bars" }, ...bars)));
  }
  const showAll = find("#all-operators");
  showAll.hidden = profiles.every(({ kernels }) => kernels.length <= shownAtFirst);
  showAll.addEventListener("click", () => {
    for (const cell of document.querySelectorAll("#time .bars [hidden]")) cell.hidden = false;
    showAll.hidden = true;
  });
}

function showOutputs() {
  const choices = report.choices.map(({ node, op, agreement }) =>
    [html("b", {}, node), `: ${op} agrees on ${percent(1)(agreement)}; what follows is compared with the float model's choice`]);
  const unchecked = grouped(report.unchecked_layers, () => "Unchecked on these samples", (name) => name);
  showList("#outputs", report.outputs.map((output) => {
    const facts = [
      output.sqnr_db != null && decibels(output.sqnr_db),
      output.worst_sample && `worst on ${output.worst_sample}, ${decibels(output.worst_sample_sqnr_db)}`,
      output.top1_agreement != null && `top-1 agreement ${percent(1)(output.top1_agreement)}`,
      output.exact_agreement != null && `${percent(1)(output.exact_agreement)} equal`,
      ...output.parts.map((part) => `part ${part.name} ${decibels(part.sqnr_db)}`),
      output.stands_for && `judged for ${output.stands_for.join(", ")}`,
    ];
    return [html("b", {}, output.name), `: ${facts.filter(Boolean).join("; ")}`];
  }).concat(choices, unchecked));
}

find("#theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
showVerdict();
showSteps();
showDepth();
showDiagnosis();
showTable();
showTime();
showOutputs();
showList("#unmatched", grouped(report.unmatched, (tensor) => tensor.reason, (tensor) => tensor.name));
