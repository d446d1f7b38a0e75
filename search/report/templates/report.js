const { figures, points, first } = JSON.parse(document.getElementById("data").textContent);
const chooser = document.getElementById("chooser");

function choose(index) {
  const point = points[index];
  const card = document.getElementById("chosen");
  chooser.value = index;
  card.querySelector(".source").textContent = point.source;
  card.querySelector("pre").textContent = point.policy;
  const table = card.querySelector("table");
  table.replaceChildren();
  for (const cells of point.values) {
    const row = table.insertRow();
    for (const cell of cells) row.insertCell().textContent = cell;
  }
}

for (const [id, figure] of Object.entries(figures)) {
  const options = { responsive: true, displayModeBar: false };
  Plotly.newPlot(id, figure.data, figure.layout, options).then((plot) =>
    plot.on("plotly_click", (event) => {
      const index = event.points[0].customdata;
      if (index !== undefined) choose(index);
    }),
  );
}

if (chooser) {
  Object.entries(points).forEach(([index, point]) => {
    chooser.add(new Option(point.values.map(([name, value]) => `${name} ${value}`).join(", "), index));
  });
  chooser.addEventListener("change", () => choose(Number(chooser.value)));
  choose(first);
}

for (const button of document.querySelectorAll("button.copy")) {
  button.addEventListener("click", () => {
    const block = button.parentElement.querySelector("pre");
    getSelection().selectAllChildren(block);
    navigator.clipboard?.writeText(block.textContent).catch(() => {}); // if refused, the text stays selected
  });
}
