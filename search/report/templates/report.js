const { figures, downloads, metrics, points } = JSON.parse(document.getElementById("data").textContent);
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const PRINTED_ROWS = 15;
const SECONDS = { s: 1, sec: 1, second: 1, m: 60, min: 60, minute: 60, h: 3600, hr: 3600, hour: 3600, d: 86400, day: 86400 };

const recommended = one("#decision").dataset.point;
const cards = new Map(all("template").map((card) => [card.dataset.point, () => [...card.content.children].map((part) => part.innerHTML)]));
const opening = [one("#decision").innerHTML, one("#details").innerHTML];
cards.set(recommended, () => opening);
const rows = all("#points tbody tr");
const inputs = all("#limits input");
const placeOf = (name) => points.findIndex((point) => point.name === name);
// A limit is compared with the number that the table shows, so a row never fails a limit copied from it.
const displayed = points.map((point) => point.cells.map((text) => parseFloat(text.replaceAll(",", ""))));

// `wanted` is what the reader last chose. Limits may put another point on show, but it comes back when they allow it.
let wanted = recommended;
let shown = recommended;
let listed = [];

// Read a limit such as "1,500", "2.5", "2,5" or "30 min" in the unit of its column. Return NaN if it is not one.
function parseLimit(text, { unit, divisor, is_duration }) {
  const [, digits = "", typedUnit] = text.trim().toLowerCase().match(/^([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*(.*)$/) ?? [];
  const hasThousands = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(digits);
  const number = digits ? Number(hasThousands ? digits.replaceAll(",", "") : digits.replace(",", ".")) : NaN;
  if (!typedUnit || typedUnit === unit.toLowerCase()) return number;
  return is_duration ? (number * (SECONDS[typedUnit] ?? SECONDS[typedUnit.replace(/s$/, "")])) / divisor : NaN;
}

function typedLimits() {
  const typed = inputs.map((input, column) => ({ input, column, ...metrics[column], most: parseLimit(input.value, metrics[column]) }));
  return typed.filter(({ input }) => input.value.trim());
}

function meets(place, limits) {
  return limits.every(({ column, sign, most }) => sign * (displayed[place][column] - most) <= 1e-9 * Math.abs(most));
}

// List the points that meet the limits, in order of preference. One that is off the frontier is listed only when the
// limits rule out every point that beats it.
function placesToList(limits) {
  const isMeeting = points.map((_, place) => meets(place, limits));
  const isBeatenBy = (other, place) => other !== place && points[other].costs.every((cost, k) => cost <= points[place].costs[k]);
  const isCalledFor = (place) => {
    const better = [...points.keys()].filter((other) => isBeatenBy(other, place) && !(other > place && isBeatenBy(place, other)));
    return better.length > 0 && !better.some((other) => isMeeting[other]);
  };
  const found = [...points.keys()].filter((place) => isMeeting[place] && (points[place].is_on_frontier || points[place].name === wanted || isCalledFor(place)));
  return found.length ? found : [...points.keys()].filter((place) => isMeeting[place]);
}

function only(trace, places) {
  const kept = (values) => values?.filter((_, index) => places.includes(trace.customdata[index]));
  const bars = ["error_x", "error_y"].filter((key) => trace[key]).map((key) => [key, { ...trace[key], array: kept(trace[key].array) }]);
  return { ...trace, ...Object.fromEntries(bars), x: kept(trace.x), y: kept(trace.y), customdata: kept(trace.customdata), hovertext: kept(trace.hovertext) };
}

function draw(id) {
  const { data, layout } = figures[id];
  const star = { opacity: 1, line: { color: "#d55e00", width: 3 }, marker: { symbol: "star", size: 17, color: "#d55e00", line: { color: "#fff", width: 1 } } };
  const marked = data.filter((trace) => trace.customdata).map((trace) => ({ ...only(trace, [placeOf(shown)]), ...star }));
  const traces = data.map((trace) => (trace.customdata ? only(trace, listed) : trace));
  return Plotly.react(id, [...traces, ...marked], layout, { responsive: true, displayModeBar: false });
}

function limitsInWords(limits) {
  const inWords = ({ input, title, sign, unit }) => `${title} at ${sign > 0 ? "most" : "least"} ${input.value.trim()} ${/[\d.]$/.test(input.value.trim()) ? unit : ""}`;
  return limits.map((limit) => inWords(limit).trim()).join("; ");
}

// Say above the first screen why it is not the one that the report opened with, or why it breaks the reader's limits.
function departure(limits) {
  const label = (name) => `“${points[placeOf(name)]?.label}”`;
  if (limits.length && !listed.length) return `No settings meet your limits (${limitsInWords(limits)}). Those shown here break them too.`;
  if (shown !== wanted) return `Your limits (${limitsInWords(limits)}) rule out ${label(wanted)}, so this shows ${label(shown)}, which meets them.`;
  return shown === recommended ? "" : `This shows ${label(shown)}, which you chose. It is not the report's own advice.`;
}

function update() {
  if (!points.length) return;
  const typed = typedLimits();
  const limits = typed.filter(({ most }) => !Number.isNaN(most));
  listed = placesToList(limits);
  const next = !limits.length || !listed.length || listed.includes(placeOf(wanted)) ? wanted : points[listed[0]].name;
  if (next !== shown) [one("#decision").innerHTML, one("#details").innerHTML] = cards.get((shown = next))();
  one("#departure").hidden = !(one("#departure span").textContent = departure(limits));
  rows.forEach((row, place) => {
    row.querySelector("input").checked = points[place].name === shown;
    row.hidden = !listed.includes(place);
  });
  for (const button of all("[data-choose]")) button.setAttribute("aria-pressed", button.dataset.choose === shown);

  const unread = typed.filter((limit) => !limits.includes(limit));
  for (const input of inputs) input.ariaInvalid = unread.some((limit) => limit.input === input);
  const count = listed.length === 1 ? "1 setting meets" : `${listed.length} settings meet`;
  const result = listed.length ? `${count} your limits: ${limitsInWords(limits)}.` : "No settings meet these limits. Loosen one.";
  const complaints = unread.map(({ input, title, example }) => `${title}: “${input.value}” is ignored. Type a number, such as ${example}.`);
  one("#left").textContent = [...complaints, limits.length ? result : ""].join(" ").trim();

  const address = new URLSearchParams(typed.map(({ input }) => [`limit:${input.name}`, input.value]));
  if (wanted !== recommended) address.set("point", wanted);
  history.replaceState(null, "", address.size ? `#${address}` : location.pathname);
  for (const id of Object.keys(figures)) if (figures[id].data.some((trace) => trace.customdata)) draw(id);
}

// Choosing a point that the limits rule out clears them.
function choose(name) {
  if (placeOf(name) < 0 || !meets(placeOf(name), typedLimits().filter(({ most }) => !Number.isNaN(most)))) for (const input of inputs) input.value = "";
  wanted = name;
  update();
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const input of inputs) input.value = address.get(`limit:${input.name}`) ?? "";
  wanted = cards.has(address.get("point")) ? address.get("point") : recommended;
  update();
}

function sortBy(heading) {
  const column = heading.cellIndex - 1;
  const way = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of all("#points th")) other.ariaSort = null;
  heading.ariaSort = way > 0 ? "ascending" : "descending";
  const key = (place) => (column < 0 ? place : (points[place].values[column] ?? Infinity));
  one("#points tbody").append(...[...points.keys()].sort((a, b) => way * (key(a) - key(b))).map((place) => rows[place]));
}

function copy(button) {
  const block = button.parentElement.querySelector("pre");
  getSelection().selectAllChildren(block);
  const done = () => (button.textContent = "Copied");
  if (navigator.clipboard) navigator.clipboard.writeText(block.textContent).then(done, () => (button.textContent = "Selected"));
  else if (document.execCommand("copy")) done();
}

// Save what is on show. The table's rows are saved in the order in which they stand.
function download(name) {
  const { heading, rows: lines, places } = downloads[name];
  const kept = name === "points" ? all("#points tbody tr:not([hidden])").map((row) => lines[rows.indexOf(row)])
    : lines.filter((_, k) => places[k] < 0 || listed.includes(places[k]));
  const quoted = (cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([heading, ...kept].map((line) => `${line.map(quoted).join(",")}\n`), { type: "text/csv" }));
  link.download = `${name}.csv`;
  link.click();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  else if (target.matches("[data-download]")) download(target.dataset.download);
  else if (target.matches("[data-choose]")) choose(target.dataset.choose);
  else if (target.matches("#reset")) {
    for (const input of inputs) input.value = "";
    choose(recommended);
  } else if (target.matches("#no-worse")) {
    metrics.forEach((metric, column) => metric.is_objective && (inputs[column].value = metric.baseline));
    update();
  } else if (target.matches("#points th button")) sortBy(target.parentElement);
  else if (target.closest("#points tbody tr")) choose(target.closest("tr").querySelector("input").value);
});
one("#limits")?.addEventListener("input", update);
one("#limits")?.addEventListener("reset", () => setTimeout(update));
one("#limits")?.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", readAddress);

for (const [event, isPrinting] of [["beforeprint", true], ["afterprint", false]]) {
  addEventListener(event, () => {
    document.body.classList.toggle("printing", isPrinting);
    all("#points tbody tr:not([hidden])").forEach((row, k) => row.classList.toggle("unprinted", k >= PRINTED_ROWS && !row.querySelector(":checked")));
    for (const plot of all(".plot")) Plotly.relayout(plot, { width: isPrinting ? plot.clientWidth : null, autosize: !isPrinting });
  });
}

document.body.classList.remove("without-scripts");
one("#reset").textContent = "Back to the report's advice"; // A mail preview may ignore `hidden`, so the notice starts empty.
readAddress();
for (const id of Object.keys(figures)) {
  draw(id).then((plot) => plot.on("plotly_click", ({ points: [{ customdata }] }) => customdata === undefined || choose(points[customdata].name)));
}
