// Draws what widget.py answers, and turns gestures into changes of its traits.

const FIELD = { width: 640, height: 470, margin: 44 };
const PANEL = { side: 176, left: 40, top: 8, bottom: 36, right: 8 };
const CHART = { width: 340, height: 196, left: 50, top: 26, bottom: 36, right: 10 };
const PAIRS = [[0, 1], [0, 2], [1, 2]];
const LATENT_NAMES = ["latent 1 (red)", "latent 2 (green)", "latent 3 (blue)"];
const CLICK_SLOP = 4; // a pointer that moves less has clicked
const DEGREES_PER_UNIT = 0.4;

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children); // strings become text, never markup
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const canvas = (name, width, height) => svg("svg", { class: name, viewBox: `0 0 ${width} ${height}` });
const path = (name, points) => svg("polyline", { class: name, points: points.join(" ") });
const label = (words, x, y, angle = 0) =>
  svg("text", { transform: `translate(${x} ${y}) rotate(${angle})` }, words);
const picture = (name, href, x, y, width, height) =>
  svg("image", { class: name, href, x, y, width, height, preserveAspectRatio: "none" });
const scale = (from, to) => (v) => to[0] + ((v - from[0]) / (from[1] - from[0])) * (to[1] - to[0]);

/** Axes along the bottom and the left. Each has `at`, `ends`, `ticks` and `name`. */
function axes(x, y) {
  const [left, right] = x.ends;
  const [bottom, top] = y.ends;
  return [
    ...x.ticks.flatMap((v) => [path("grid", [x.at(v), bottom, x.at(v), top]), label(v, x.at(v), bottom + 11)]),
    ...y.ticks.flatMap((v) => [path("grid", [left, y.at(v), right, y.at(v)]), label(v, left - 15, y.at(v))]),
    path("axis", [left, top, left, bottom, right, bottom]),
    label(x.name, (left + right) / 2, bottom + 27),
    label(y.name, 7, (top + bottom) / 2, -90),
  ];
}

/** Report drags and clicks in the coordinates of an SVG's viewBox. */
function gestures(node, { begin = () => {}, drag, drop = () => {}, click }) {
  const where = (event) =>
    new DOMPoint(event.clientX, event.clientY).matrixTransform(node.getScreenCTM().inverse());
  let start = null;
  let moved = false;
  node.onpointerdown = (event) => {
    if (event.button !== 0) return;
    node.setPointerCapture(event.pointerId);
    [start, moved] = [where(event), false];
    begin();
  };
  node.onpointermove = (event) => {
    const now = where(event);
    moved ||= start && Math.hypot(now.x - start.x, now.y - start.y) > CLICK_SLOP;
    if (start && moved) drag(start, now);
  };
  node.onpointerup = (event) => {
    if (start) (moved ? drop : click)(start, where(event));
    start = null;
  };
  node.onpointercancel = () => (start = null);
}

/** One question at a time: gestures made meanwhile merge, so a slow link builds no backlog. */
function conversation(model, root) {
  let queued = null;
  const waiting = () => model.get("_asked") !== model.get("_answered");
  function send() {
    if (!waiting() && (queued || model.get("_unfinished"))) {
      for (const [name, value] of Object.entries(queued ?? {})) model.set(name, value);
      queued = null;
      model.set("_asked", model.get("_asked") + 1);
      model.save_changes();
    }
    root.setAttribute("aria-busy", waiting());
  }
  // The kernel's update is still being applied when its change events fire.
  for (const name of ["_answered", "_unfinished"]) model.on(`change:${name}`, () => setTimeout(send));
  send();
  return {
    ask(changes) {
      queued = { ...queued, ...changes };
      send();
    },
    wanted: (name) => (queued && name in queued ? queued[name] : model.get(name)),
  };
}

function toolbar({ show, ask, wanted }, model) {
  const run = html("select", { "aria-label": "Run" });
  const time = html("input", { type: "range", "aria-label": "Time", min: 0 });
  const clock = html("output", {});
  const clear = html("button", { type: "button" }, "Clear selection");
  const times = () => model.get("_times").find(([name]) => name === wanted("run"))[1];
  function draw() {
    const names = model.get("_times").map(([name]) => name);
    if (!run.length) run.append(...names.map((name) => new Option(name, name)));
    const gaps = times().map((seconds) => Math.abs(seconds - wanted("time_s")));
    run.value = wanted("run");
    time.max = gaps.length - 1;
    time.value = gaps.indexOf(Math.min(...gaps));
    clock.value = `${+(times()[time.value] / 60).toFixed(2)} min`;
  }
  run.onchange = () => (ask({ run: run.value }), draw());
  time.oninput = () => (ask({ time_s: times()[time.value] }), draw());
  clear.onclick = () => ask({ region: [null, null, null], cell: null });
  // JupyterLab would take the arrow keys for its own shortcuts.
  run.onkeydown = time.onkeydown = (event) => {
    if (event.key.startsWith("Arrow")) event.stopPropagation();
  };
  show(["run", "time_s", "_times"], draw);
  return html("div", { class: "toolbar" }, html("label", {}, "Run ", run), html("label", {}, "Time ", time), clock, clear);
}

function cloudField({ show, ask, wanted }, model) {
  const node = canvas("field", FIELD.width, FIELD.height);
  let [x, y, width, height] = [0, 0, 1, 1];
  show(["_field", "_cell"], () => {
    const field = model.get("_field");
    if (!field.size) return node.replaceChildren();
    const zoom = Math.min(...[FIELD.width, FIELD.height].map((side, n) => (side - 2 * FIELD.margin) / field.room[n]));
    const at = ([right, up]) => [FIELD.width / 2 + right * zoom, FIELD.height / 2 - up * zoom];
    [x, y] = at([-field.size[0] / 2, field.size[1] / 2]);
    [width, height] = field.size.map((metres) => metres * zoom);
    const rulers = field.rulers.flatMap(({ ends, ticks, numbers, outward, label: name, tilt_deg }) => {
      const beside = (point, gap) => [at(point)[0] + gap * outward[0], at(point)[1] - gap * outward[1]];
      const middle = ends[0].map((end, n) => (end + ends[1][n]) / 2);
      return [
        path("axis", ends.map(at)),
        ...ticks.map((tick, n) => label(numbers[n], ...beside(tick, 13))),
        label(name, ...beside(middle, 32), -tilt_deg),
      ];
    });
    const [cx, cy] = at(model.get("_cell").screen ?? [0, 0]);
    node.replaceChildren(
      ...field.walls.map((wall) => path("wall", [...wall, wall[0]].map(at))),
      ...field.lines.map((line) => path("grid", line.map(at))),
      ...(field.all ? [picture(field.selected ? "ghost" : "cloud", field.all, x, y, width, height)] : []),
      ...(field.selected ? [picture("cloud", field.selected, x, y, width, height)] : []),
      ...rulers,
      ...(model.get("_cell").screen ? [svg("circle", { class: "marker", cx, cy, r: 6 })] : []),
    );
  });
  let azimuth, elevation;
  gestures(node, {
    begin: () => ([azimuth, elevation] = ["azimuth_deg", "elevation_deg"].map(wanted)),
    drag: (from, to) =>
      ask({
        azimuth_deg: (azimuth - (to.x - from.x) * DEGREES_PER_UNIT) % 360,
        elevation_deg: clamp(elevation + (to.y - from.y) * DEGREES_PER_UNIT, -90, 90),
      }),
    click: (point) => ask({ _click: [(point.y - y) / height, (point.x - x) / width] }),
  });
  return node;
}

function latentPanel({ show, ask, wanted }, model, pair, number) {
  const { side, left, top, bottom, right } = PANEL;
  const node = canvas("latent", left + side + right, top + side + bottom);
  const [x, y] = [[left, left + side], [top + side, top]].map((ends, n) => {
    const { limits, ticks } = model.get("_latent_axes")[pair[n]];
    const value = (position) => clamp(scale(ends, limits)(position), ...limits);
    return { ends, limits, ticks, value, at: scale(limits, ends), name: LATENT_NAMES[pair[n]] };
  });
  const brush = svg("polygon", { class: "brush" });
  function outline(region) {
    const [[x0, x1], [y0, y1]] = [x, y].map((axis, n) => (region[pair[n]] ?? axis.limits).map(axis.at));
    brush.setAttribute("points", region.some(Boolean) ? [x0, y0, x1, y0, x1, y1, x0, y1].join(" ") : "");
  }
  show(["_densities", "region", "_cell"], () => {
    const density = model.get("_densities")[number];
    const latent = model.get("_cell").latent;
    outline(model.get("region"));
    node.replaceChildren(
      ...axes(x, y),
      ...(density ? [picture("density", density, left, top, side, side)] : []),
      brush,
      ...(latent ? [svg("circle", { class: "marker", cx: x.at(latent[pair[0]]), cy: y.at(latent[pair[1]]), r: 4 })] : []),
    );
  });
  function regionBetween(from, to) {
    const region = [...wanted("region")];
    region[pair[0]] = [from.x, to.x].map(x.value).sort((a, b) => a - b);
    region[pair[1]] = [from.y, to.y].map(y.value).sort((a, b) => a - b);
    return region;
  }
  gestures(node, {
    drag: (from, to) => outline(regionBetween(from, to)),
    drop: (from, to) => ask({ region: regionBetween(from, to) }),
    click: () => ask({ region: [null, null, null] }),
  });
  return node;
}

function spectrumChart({ show }, model, trait, name) {
  const { width, height, left, top, bottom, right } = CHART;
  const node = canvas("chart", width, height);
  const caption = html("figcaption", {});
  const diameters = model.get("_diameter_um");
  const [smallest, largest] = [diameters[0], diameters.at(-1)];
  const logarithmic = scale([smallest, largest].map(Math.log), [left, width - right]);
  const x = {
    ends: [left, width - right],
    at: (diameter) => logarithmic(Math.log(diameter)),
    ticks: [0.01, 0.1, 1, 10, 100, 1000, 10000].filter((d) => smallest <= d && d <= largest),
    name: "drop diameter (µm)",
  };
  show([trait], () => {
    const { words = "", curves = [] } = model.get(trait);
    const peak = Math.max(0.1, ...curves.flatMap(([, shares]) => shares));
    const step = peak > 0.5 ? 0.2 : peak > 0.2 ? 0.1 : 0.05;
    const ticks = Array.from({ length: Math.ceil(peak / step) + 1 }, (_, n) => +(n * step).toFixed(2));
    const ends = [height - bottom, top];
    const y = { ends, ticks, at: scale([0, ticks.at(-1)], ends), name: "share of mass in bin" };
    caption.textContent = words;
    node.replaceChildren(
      ...axes(x, y),
      ...curves.flatMap(([title, shares], n) => [
        path(`curve curve-${n}`, shares.map((share, bin) => [x.at(diameters[bin]), y.at(share)])),
        path(`key curve-${n}`, [left + 130 * n, 10, left + 20 + 130 * n, 10]),
        svg("text", { class: "key", x: left + 25 + 130 * n, y: 10 }, title),
      ]),
    );
  });
  return html("figure", { class: name }, node, caption);
}

function render({ model, el }) {
  const root = html("div", { class: "dropvae-explorer" });
  const link = {
    ...conversation(model, root),
    show(traits, draw) {
      for (const trait of traits) model.on(`change:${trait}`, draw);
      draw();
    },
  };
  const status = html("figcaption", { role: "status" });
  link.show(["_status"], () => (status.textContent = model.get("_status")));
  root.append(
    toolbar(link, model),
    html("figure", { class: "scene" }, cloudField(link, model), status),
    html(
      "div",
      { class: "side" },
      html("div", { class: "row" }, ...PAIRS.map((pair, n) => latentPanel(link, model, pair, n))),
      html("div", { class: "row" }, spectrumChart(link, model, "_mean", "mean"), spectrumChart(link, model, "_cell", "cell")),
    ),
  );
  el.append(root);
}

export default { render };
