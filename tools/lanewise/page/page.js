// Everything from the user's file enters the page as text, never as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const view = { kernel: undefined, line: 0, stage: "outline", mode: "lane" };
const mostLines = 5000;
const byId = (id) => document.getElementById(id);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Ties an element to a line of the source; 0 stands for none. */
function tie(element, line) {
  element.dataset.line = line;
  element.dataset.label = line || "";
  return element;
}

function showTabs(id, names, key, redraw) {
  byId(id).replaceChildren(...names.map((name) => {
    const onclick = () => {
      view[key] = name;
      redraw();
    };
    return make("button", { onclick, ariaPressed: name === view[key] }, name);
  }));
}

/** Marks what came from the chosen line, and scrolls to it in all panes but `still`. */
function markLine(still) {
  for (const pane of ["source", "ir", "layouts"].map(byId)) {
    for (const element of pane.children)
      element.classList.toggle("chosen", view.line > 0 && +element.dataset.line === view.line);
    const first = pane.querySelector(".chosen");
    if (first && pane !== still)
      pane.scrollTop = first.offsetTop - (pane.id === "layouts" ? 0 : pane.clientHeight / 3);
  }
}

function showListing() {
  const listings = [...data.listings, ...(view.kernel?.listings ?? [])];
  const listing = listings.find((each) => each.stage === view.stage) ?? listings[0];
  view.stage = listing.stage;
  showTabs("stages", listings.map((each) => each.stage), "stage", showListing);
  const lines = listing.text.split("\n");
  const rows = lines.slice(0, mostLines)
    .map((text, i) => tie(make("div", {}, text), listing.source_lines[i]));
  if (lines.length > mostLines)
    rows.push(make("div", { className: "hint" },
      `${lines.length - mostLines} more lines: lanewise compile --compile-to ${listing.stage}`));
  byId("ir").replaceChildren(...rows);
  markLine(byId("source"));
}

const threadsOf = (kernel) => kernel.workgroup_size.reduce((a, b) => a * b);
const lanesOf = (kernel) => kernel.subgroup_size || threadsOf(kernel);

/** Who holds a cell of the drawing. Leading dimensions are stacked as rows. */
function cellAt(layout, row, column) {
  const cell = { coords: [], thread: 0, register: 0 };
  for (let dim = layout.threads.length - 1, rest = column; dim >= 0; --dim) {
    const size = layout.threads[dim].length, at = rest % size;
    rest = cell.coords.length ? Math.floor(rest / size) : row;
    cell.coords.unshift(at);
    cell.thread += layout.threads[dim][at];
    cell.register += layout.registers[dim][at];
  }
  cell.lane = cell.thread % lanesOf(view.kernel);
  cell.subgroup = Math.floor(cell.thread / lanesOf(view.kernel));
  return cell;
}

/** Fills `canvas` with a cell for each element, and returns how to find one by position. */
function draw(canvas, layout, width, thread) {
  const sizes = layout.threads.map((dim) => dim.length);
  const isGrid = layout.matrix.length > 0;
  const count = sizes.reduce((a, b) => a * b, 1);
  // A single row wraps, so that its cells stay legible.
  const wraps = count === (sizes.at(-1) ?? 1);
  const columns = wraps ? Math.min(count, 32) : sizes.at(-1);
  const rows = Math.ceil(count / columns);
  const fitting = Math.floor(Math.min(width / columns, 1200 / rows));
  const side = Math.max(1, Math.min(isGrid ? 44 : 17, fitting));
  const cellOf = (i) => wraps ? cellAt(layout, 0, i)
                              : cellAt(layout, Math.floor(i / columns), i % columns);
  canvas.style.width = `${columns * side}px`;
  canvas.width = columns * side * devicePixelRatio;
  canvas.height = rows * side * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: `${side * 0.58}px sans-serif`, textAlign: "center", textBaseline: "middle" });
  const gap = side > 4 ? 1 : 0;
  for (let i = 0; i < count; ++i) {
    const cell = cellOf(i);
    const number = cell[isGrid && view.mode === "lane" ? "subgroup" : view.mode];
    const x = (i % columns) * side, y = Math.floor(i / columns) * side;
    pen.globalAlpha = thread === undefined || cell.thread === thread ? 1 : 0.2;
    // The golden angle keeps the hues of neighbours apart.
    pen.fillStyle = `hsl(${215 + number * 137.5} 65% ${number % 2 ? 80 : 70}%)`;
    pen.fillRect(x, y, side - gap, side - gap);
    pen.fillStyle = "#1c2330";
    if (side >= 14)
      pen.fillText(number, x + (side - gap) / 2, y + side / 2, side - 2);
  }
  return (across, down) => cellOf(Math.min(
    Math.floor(down * rows) * columns + Math.floor(across * columns), count - 1));
}

function describeLayout(layout) {
  const registers = layout.registers.reduce((sum, dim) => sum + Math.max(...dim), 1);
  const isGrid = layout.matrix.length > 0;
  const copies = layout.copies / (isGrid ? lanesOf(view.kernel) : 1);
  const owner = isGrid ? "subgroup" : "thread";
  const unit = isGrid ? `${layout.matrix.join(" x ")} cooperative matri${registers > 1 ? "ces" : "x"}`
                      : `element${registers > 1 ? "s" : ""}`;
  return `Each ${owner} holds ${registers} ${unit}` +
    (copies > 1 ? `; ${copies} ${owner}s hold the same.` : ".");
}

function figureOf(layout, width) {
  const line = layout.file === data.file ? layout.line : 0;
  const idle = describeLayout(layout);
  const status = make("p", { className: "hint" }, idle);
  const canvas = make("canvas", { role: "img", ariaLabel: idle });
  canvas.paint = (thread) => draw(canvas, layout, width, thread);
  canvas.onmousemove = (event) => {
    const within = (offset, size) => Math.min(Math.max(offset, 0) / size, 0.9999);
    const cell = canvas.paint()(within(event.offsetX, canvas.clientWidth),
                                within(event.offsetY, canvas.clientHeight));
    canvas.paint(cell.thread);
    status.textContent = `[${cell.coords.join(", ")}] is in subgroup ${cell.subgroup}, ` +
      (layout.matrix.length ? "matrix " : `lane ${cell.lane}, register `) + cell.register;
  };
  canvas.onmouseleave = () => {
    canvas.paint();
    status.textContent = idle;
  };
  canvas.paint();
  const place = data.source[line - 1]?.trim() ?? layout.file;
  return tie(make("figure", {},
    make("figcaption", {}, make("b", {}, layout.type), ` from ${layout.op}`),
    make("code", { className: "hint" }, layout.line ? `${layout.line}: ${place}` : ""),
    status, canvas), line);
}

function showLayouts() {
  showTabs("modes", ["lane", "subgroup", "register"], "mode", showLayouts);
  const pane = byId("layouts");
  const layouts = (view.kernel?.layouts ?? []).toSorted((a, b) => a.line - b.line);
  pane.replaceChildren(...layouts.map((layout) => figureOf(layout, pane.clientWidth - 44)));
  if (layouts.length === 0)
    pane.append(make("p", { className: "hint" },
      "This kernel distributes no vector: each thread holds its own values whole."));
  markLine(byId("source"));
}

function showKernel(kernel) {
  view.kernel = kernel;
  view.line = kernel?.file === data.file ? kernel.line : 0;
  byId("summary").replaceChildren(...Object.entries(kernel?.summary ?? { kernels: ["none"] })
    .flatMap(([heading, lines]) => {
      const value = make("dd", {}, ...lines.map((line) => make("div", {}, line)));
      value.dataset.heading = heading;
      return [make("dt", {}, heading), value];
    }));
  const own = new Set(kernel?.listings.flatMap((listing) => listing.source_lines));
  for (const row of byId("source").children)
    row.classList.toggle("own", own.has(+row.dataset.line));
  showListing();
  showLayouts();
  markLine();
}

document.title = byId("title").textContent = `@${data.entry} of ${data.file}, for ${data.target}`;
data.source.forEach((text, i) => byId("source").append(tie(make("div", {}, text), i + 1)));
for (const pane of ["source", "ir", "layouts"].map(byId))
  pane.onclick = (event) => {
    view.line = +(event.target.closest("[data-line]")?.dataset.line ?? 0);
    markLine(pane);
  };
