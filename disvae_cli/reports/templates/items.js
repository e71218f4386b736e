// The page's items, and the one that is chosen. An item is known by its place in `contents.names`.
const contents = JSON.parse(document.getElementById("contents").textContent);
const placeOfRow = (row) => contents.rows.indexOf(Number(row));
const choose = (place) => document.dispatchEvent(new CustomEvent("choose", { detail: place }));
const onChoice = (listener) => document.addEventListener("choose", ({ detail }) => listener(detail));

for (const button of document.querySelectorAll("button[data-row]")) {
  button.addEventListener("click", () => choose(placeOfRow(button.dataset.row)));
}

document.getElementById("ids")?.replaceChildren(...contents.names.map((name) => new Option(name)));

for (const field of document.querySelectorAll("input[list=ids]")) {
  const status = document.getElementById(field.getAttribute("aria-describedby"));
  field.addEventListener("change", () => {
    const id = field.value.trim();
    const place = contents.names.findIndex((name) => name === id || name.startsWith(`${id} (line `));
    if (place >= 0) choose(place);
    else status.textContent = `This page has no item “${id}”. To add one, make the report with --items.`;
  });
  onChoice((place) => {
    field.value = contents.names[place];
    status.textContent = "";
  });
}
