const byId = (id) => document.getElementById(id);
const NO_RUN = { name: "", tiles: {}, version: "", body: "", figures: {} };
let version = "";

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Make an element's contents equal another's, touching only what differs, so that selected text stays selected.
// A row is known by its first cell, since rows change places as their counts grow.
function patch(element, wanted) {
  const key = (node) => `${node.nodeName} ${node.id ?? ""} ${node.nodeName === "TR" ? node.firstChild.textContent : ""}`;
  const unused = [...element.childNodes];
  const children = [...wanted.childNodes].map((fresh) => {
    const place = unused.findIndex((node) => key(node) === key(fresh));
    if (place < 0) return fresh;
    const [node] = unused.splice(place, 1);
    if (node.nodeType === Node.TEXT_NODE) setText(node, fresh.textContent);
    else if (!node.matches(".plot")) {
      for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
      patch(node, fresh);
    }
    return node;
  });
  for (const node of unused) {
    for (const plot of node.querySelectorAll?.(".plot") ?? []) Plotly.purge(plot);
    node.remove();
  }
  // Moving a node would drop the selection in it, so the others move around the selected one.
  const kept = children.findIndex((node) => node.parentNode === element && getSelection().containsNode(node, true));
  if (children.every((node, k) => node === element.childNodes[k])) return;
  if (kept < 0) return element.append(...children);
  children[kept].before(...children.slice(0, kept));
  children[kept].after(...children.slice(kept + 1));
}

function tile([label, value]) {
  const box = document.createElement("div");
  box.appendChild(document.createElement("h3")).textContent = label;
  box.appendChild(document.createElement("strong")).textContent = value;
  return box;
}

function tell(state, sentence, hasReport = false) {
  setText(byId("state"), state[0].toUpperCase() + state.slice(1));
  setText(byId("sentence"), sentence);
  byId("state").parentElement.classList.toggle("careful", !["waiting", "running", "finished"].includes(state));
  byId("report").hidden = !hasReport;
}

function show(view) {
  tell(view.state, view.sentence, view.has_report);
  setText(byId("name"), view.name);
  document.title = [view.name, "schedfront watch"].filter(Boolean).join(": ");
  const fresh = document.createElement("div");
  fresh.append(...Object.entries(view.tiles).map(tile));
  patch(byId("tiles"), fresh);
  if (view.body === undefined) return;
  version = view.version;
  fresh.innerHTML = view.body;
  patch(byId("watched"), fresh);
  for (const [id, { data, layout }] of Object.entries(view.figures)) Plotly.react(id, data, layout, { responsive: true, displayModeBar: false });
}

// Return false once this page can never be updated again.
async function refresh() {
  const reply = await fetch(`view?${version}`).catch(() => null);
  if (!reply) tell("out of date", "schedfront watch has ended, so this page no longer follows the run.");
  else if (reply.ok) show(await reply.json());
  else show({ ...NO_RUN, state: "replaced", sentence: "Another schedfront watch has started here. Open the new address that it printed." });
  return reply?.status !== 403;
}

(async () => {
  while (document.hidden || (await refresh().catch(() => true))) await new Promise((wake) => setTimeout(wake, 1000));
})();
