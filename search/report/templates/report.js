const { figures, downloads, metrics, points } = JSON.parse(document.getElementById("data").textContent);
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const PRINTED_ROWS = 15;

const recommended = one("#decision").dataset.point;
const cards = new Map(all("template").map((card) => [card.dataset.point, () => [...card.content.children].map((part) => part.innerHTML)]));
const opening = [one("#decision").innerHTML, one("#details").innerHTML];
cards.set(recommended, () => opening);
const rows = all("#points tbody tr");
const inputs = all("#limits input");
const costs = points.map((point) => point.cells.map(([value], k) => value * metrics[k].sign));
const objectives = metrics.flatMap((metric, k) => (metric.is_objective ? [k] : []));
let chosen = recommended;
let shown = recommended;

// The places of the points that meet every limit and that no other such point beats, the most preferred first.
function pointsLeft() {
  const limits = inputs.map((input, k) => (input.value === "" ? Infinity : input.valueAsNumber * metrics[k].divisor * metrics[k].sign));
  const within = (cost, limit) => cost <= limit + 1e-12 * Math.abs(limit);
  const meeting = [...points.keys()].filter((place) => costs[place].every((cost, k) => within(cost, limits[k])));
  const beats = (a, b) => objectives.every((k) => costs[a][k] <= costs[b][k]) && (a < b || objectives.some((k) => costs[a][k] < costs[b][k]));
  return meeting.filter((place) => !meeting.some((other) => beats(other, place)));
}

function only(trace, places) {
  const kept = (values) => values?.filter((_, index) => places.has(trace.customdata[index]));
  return { ...trace, x: kept(trace.x), y: kept(trace.y), customdata: kept(trace.customdata), hovertext: kept(trace.hovertext) };
}

function draw(id, left) {
  const { data, layout } = figures[id];
  const place = new Set([points.findIndex((point) => point.name === chosen)]);
  const star = { opacity: 1, line: { color: "#d55e00", width: 3 }, marker: { symbol: "star", size: 17, color: "#d55e00", line: { color: "#fff", width: 1 } } };
  const marked = data.filter((trace) => trace.customdata).map((trace) => ({ ...only(trace, place), ...star }));
  const traces = data.map((trace) => (trace.customdata ? only(trace, new Set(left)) : trace));
  return Plotly.react(id, [...traces, ...marked], layout, { responsive: true, displayModeBar: false });
}

function update() {
  const left = pointsLeft();
  const limited = inputs.filter((input) => input.value !== "");
  if (chosen !== shown) [one("#decision").innerHTML, one("#details").innerHTML] = cards.get((shown = chosen))();
  one("#departure").hidden = chosen === recommended;
  rows.forEach((row, place) => {
    row.querySelector("input").checked = points[place].name === chosen;
    row.hidden = !left.includes(place);
  });
  for (const button of all("[data-choose]")) button.setAttribute("aria-pressed", button.dataset.choose === chosen);
  if (rows.length) {
    const told = limited.map((input) => [...input.closest("label").children].map((part, k) => (k ? `${input.value}${part.textContent}` : part.textContent)).join(" ").trim());
    const count = left.length === 1 ? "1 point" : `${left.length} points`;
    one("#left").textContent = !limited.length ? `${count}.` : left.length ? `${count} left with: ${told.join("; ")}.` : "No point meets these limits, so the choice stays as it was. Loosen one.";
  }
  const address = new URLSearchParams(limited.map((input) => [`limit:${input.name}`, input.value]));
  if (chosen !== recommended || limited.length) address.set("point", chosen);
  history.replaceState(null, "", address.size ? `#${address}` : location.pathname);
  for (const id of Object.keys(figures)) if (figures[id].data.some((trace) => trace.customdata)) draw(id, left);
}

function choose(name) {
  chosen = name;
  update();
}

// A choice that the limits rule out gives way to the most preferred that they allow, as does one that was not the reader's own.
let isOwnChoice = false;
function narrow() {
  const left = pointsLeft().map((place) => points[place].name);
  if (isOwnChoice && left.includes(chosen)) return update();
  isOwnChoice = false;
  choose(inputs.every((input) => input.value === "") ? recommended : (left[0] ?? chosen));
}

function pick(name) {
  isOwnChoice = name !== recommended;
  const place = points.findIndex((point) => point.name === name);
  if (!pointsLeft().includes(place)) for (const input of inputs) input.value = "";
  choose(name);
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const input of inputs) input.value = address.get(`limit:${input.name}`) ?? "";
  isOwnChoice = cards.has(address.get("point"));
  if (isOwnChoice) choose(address.get("point"));
  else narrow();
}

function sortBy(heading) {
  const column = heading.cellIndex - 1;
  const way = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of all("#points th")) other.ariaSort = null;
  heading.ariaSort = way > 0 ? "ascending" : "descending";
  const key = (place) => (column < 0 ? place : points[place].cells[column][0]);
  one("#points tbody").append(...[...points.keys()].sort((a, b) => way * (key(a) - key(b))).map((place) => rows[place]));
}

function copy(button) {
  const block = button.parentElement.querySelector("pre");
  getSelection().selectAllChildren(block);
  const done = () => (button.textContent = "Copied");
  if (navigator.clipboard) navigator.clipboard.writeText(block.textContent).then(done, () => (button.textContent = "Selected"));
  else if (document.execCommand("copy")) done();
}

function download(name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([downloads[name]], { type: "text/csv" }));
  link.download = `${name}.csv`;
  link.click();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  else if (target.matches("[data-download]")) download(target.dataset.download);
  else if (target.matches("[data-choose]")) pick(target.dataset.choose);
  else if (target.matches("#reset")) {
    for (const input of inputs) input.value = "";
    pick(recommended);
  } else if (target.matches("#no-worse")) {
    for (const k of objectives) inputs[k].value = metrics[k].baseline / metrics[k].divisor;
    narrow();
  } else if (target.matches("#points th button")) sortBy(target.parentElement);
  else if (target.closest("#points tbody tr")) pick(target.closest("tr").querySelector("input").value);
});
one("#limits")?.addEventListener("input", narrow);
one("#limits")?.addEventListener("reset", () => setTimeout(narrow));
one("#limits")?.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", readAddress);

for (const [event, isPrinting] of [["beforeprint", true], ["afterprint", false]]) {
  addEventListener(event, () => {
    document.body.classList.toggle("printing", isPrinting);
    all("#points tbody tr:not([hidden])").forEach((row, k) => row.classList.toggle("unprinted", k >= PRINTED_ROWS && !row.querySelector(":checked")));
    for (const plot of all(".plot")) Plotly.relayout(plot, { width: isPrinting ? plot.clientWidth : null, autosize: !isPrinting });
  });
}

for (const id of Object.keys(figures)) {
  draw(id, pointsLeft()).then((plot) =>
    plot.on("plotly_click", ({ points: [{ customdata }] }) => customdata === undefined || pick(points[customdata].name)),
  );
}
readAddress();
