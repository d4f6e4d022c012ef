// The whole program: its kernels by time, a timeline and a roofline plot.

const mostDispatches = 5000;
const rankOf = new Map(data.ranking.map((row, rank) => [row.kernel, rank]));
const timeWord = data.measured ? "measured" : "estimated";

/** The slowest few kernels have a colour each, and the rest are grey. */
function colourOf(kernel) {
  const hues = [4, 215, 38, 150, 280, 185, 325, 85];
  const hue = hues[rankOf.get(kernel)];
  return hue === undefined ? "hsl(220 8% 62%)" : `hsl(${hue} 62% 52%)`;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes))
    element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A shape that stands for a kernel, and leads to it. */
function mark(tag, attributes, kernel, tip) {
  const { name, problem } = data.kernels[kernel];
  const element = shape(tag, { ...attributes, fill: colourOf(kernel) },
    shape("title", {}, `${name} ${problem}\n${tip}`));
  element.dataset.kernel = kernel;
  return element;
}

const rounded = (number) => (+number.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 9 });

function showRanking() {
  const [headings, ...rows] = data.table;
  byId("ranking").replaceChildren(
    make("thead", {}, make("tr", {}, ...headings.map((text) => make("th", {}, text)))),
    make("tbody", {}, ...rows.map(([name, ...cells], rank) => {
      const { kernel } = data.ranking[rank];
      const button = make("button", {}, name);
      button.style.borderColor = colourOf(kernel);
      const row = make("tr", {}, make("td", {}, button), ...cells.map((text) => make("td", {}, text)));
      row.dataset.kernel = kernel;
      return row;
    })));
}

function showTimeline() {
  const dispatches = data.timeline.slice(0, mostDispatches);
  const total = dispatches.reduce((sum, each) => sum + each.ms, 0) || 1;
  const percent = (ms) => `${100 * ms / total}%`;
  let start = 0;
  byId("timeline").replaceChildren(...dispatches.map(({ kernel, ms, layer }) => {
    const bar = mark("rect", { x: percent(start), width: percent(ms), height: 44 }, kernel,
      `${layer}\n${rounded(ms)} ms ${timeWord}`.trim());
    start += ms;
    return bar;
  }), ...["start", "middle", "end"].map((anchor, i) =>
    shape("text", { x: `${50 * i}%`, y: 60, "text-anchor": anchor }, `${rounded(start * i / 2)} ms`)));
  byId("timeline-hint").textContent = `Each dispatch in order, as wide as its ${timeWord} time` +
    (dispatches.length < data.timeline.length ? `; only the first ${mostDispatches}.` : ".");
}

/** A logarithmic axis over whole powers of ten, which covers `values`. */
function axis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  return {
    at: (value) => from + (to - from) * (Math.log10(value) - low) / (high - low),
    ticks: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
  };
}

function showRoofline() {
  const [left, right, top, bottom] = [76, 500, 12, 290];
  const { memory, lanes, matrices } = data.peaks;
  const roofs = [["lanes", lanes], ["tensor cores", matrices]].filter(([, rate]) => rate > 0);
  const points = data.ranking.filter((row) => row.flops > 0 && row.bytes > 0 && row.ms > 0)
    .map((row) => ({ ...row, intensity: row.flops / row.bytes, rate: row.flops / row.ms / 1e6 }));
  const x = axis([...points.map((each) => each.intensity), ...roofs.map(([, rate]) => rate / memory)], left, right);
  const y = axis([...points.map((each) => each.rate), ...roofs.map(([, rate]) => rate)], bottom, top);
  const line = (kind, x1, y1, x2, y2) => shape("line", { class: kind, x1, y1, x2, y2 });
  const label = (text, x, y, anchor) => shape("text", { x, y, "text-anchor": anchor }, text);
  const highest = Math.max(lanes, matrices);
  const slopeStart = Math.max(x.ticks[0], y.ticks[0] / memory);
  byId("roofline").replaceChildren(
    ...x.ticks.flatMap((tick) => [line("grid", x.at(tick), top, x.at(tick), bottom),
                                  label(rounded(tick), x.at(tick), bottom + 15, "middle")]),
    ...y.ticks.flatMap((tick) => [line("grid", left, y.at(tick), right, y.at(tick)),
                                  label(rounded(tick), left - 5, y.at(tick) + 4, "end")]),
    label("FLOP per byte of memory", (left + right) / 2, bottom + 32, "middle"),
    shape("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" },
      `GFLOP/s, ${timeWord}`),
    line("roof", x.at(slopeStart), y.at(slopeStart * memory), x.at(highest / memory), y.at(highest)),
    ...roofs.flatMap(([name, rate]) => [line("roof", x.at(rate / memory), y.at(rate), right, y.at(rate)),
                                        label(name, right - 3, y.at(rate) - 5, "end")]),
    ...points.map(({ kernel, ms, intensity, rate }) => mark("circle",
      { cx: x.at(intensity), cy: y.at(rate), r: 3 + 12 * Math.sqrt(ms / data.total_ms) }, kernel,
      `${rounded(rate)} GFLOP/s ${timeWord}, at ${rounded(intensity)} FLOP per byte`)));
  byId("roofline-hint").textContent = `The roofs are the profile's; the slope is ${rounded(memory)} GB/s. ` +
    "Larger dots take more time. Kernels without arithmetic are left out.";
}

/** Shows the kernel that the address names, or else the overview, so that Back works. */
function route() {
  const index = data.kernels.findIndex((kernel) => `#${kernel.name}` === location.hash);
  const isOverview = index < 0 && data.kernels.length > 0;
  byId("overview").hidden = !isOverview;
  byId("detail").hidden = isOverview;
  byId("kernels").value = index;
  if (!isOverview)
    showKernel(data.kernels[index]);
}

function openKernel(index) {
  location.hash = data.kernels[index]?.name ?? "";
}

byId("headline").textContent = data.headline;
byId("kernels").append(make("option", { value: -1 }, "All kernels"), ...data.order.map((value) =>
  make("option", { value }, `${data.kernels[value].name} ${data.kernels[value].problem}`)));
byId("kernels").onchange = (event) => openKernel(event.target.value);
byId("overview").onclick = (event) => {
  const chosen = event.target.closest("[data-kernel]");
  if (chosen)
    openKernel(chosen.dataset.kernel);
};
window.onhashchange = route;
showRanking();
showTimeline();
showRoofline();
route();
