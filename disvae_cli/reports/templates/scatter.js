// Any two latents of a random sample of the items, coloured by a label.
function startScatter(panel) {
  const { codes, names, texts, points, labels, sliders } = contents;
  const [across, up, colour] = panel.querySelectorAll("select");
  const [plot, picture] = [panel.querySelector("svg"), panel.querySelector("figure img")];
  const [left, right, top, bottom] = [62, 350, 8, 296];
  const pictures = new Map(points);
  const sample = [...pictures.keys()];
  let chosen, x, y;

  // From -0.5 to 0.5, and the same each time. It parts the items that share a class.
  const jitter = (place, axis) => (Math.abs(Math.sin(place * 12.9898 + axis * 78.233) * 43758.5453) % 1) - 0.5;
  const short = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

  const layOut = (at, axis, start, end) => {
    const { index, is_discrete, stops } = sliders[at];
    const gap = is_discrete ? (stops.at(-1).value - stops[0].value) / Math.max(1, stops.length - 1) : 0;
    const valueOf = (place) => codes[place][index] + 0.5 * gap * jitter(place, axis);
    const pixel = scale([...sample, chosen].map(valueOf), start, end);
    const ticks = [];
    for (const [value, text] of contents.ticks[at]) {
      const isInside = Math.abs(2 * pixel(value) - start - end) <= Math.abs(end - start) + 16;
      const hasRoom = !ticks.length || Math.abs(pixel(value) - ticks.at(-1)[0]) > (is_discrete ? 24 : 8 * text.length + 8);
      if (isInside && hasRoom) ticks.push([pixel(value), text]);
    }
    return { of: (place) => pixel(valueOf(place)), ticks };
  };

  const describe = (place) => {
    const label = labels[colour?.value];
    const values = [...new Set([across.value, up.value])].map((at) => `${sliders[at].name} ${texts[at][place]}`);
    if (label) values.push(`${label.name} ${label.texts[label.of_items[place]]}`);
    panel.querySelector("figcaption").textContent = `${names[place]}: ${values.join(", ")}`;
    picture.hidden = !pictures.get(place);
    if (!picture.hidden) picture.src = pictures.get(place);
  };

  const draw = () => {
    const [label, isStrip] = [labels[colour?.value], across.value === up.value];
    const strip = { of: (place) => (top + bottom) / 2 + 100 * jitter(place, 1), ticks: [] };
    x = layOut(across.value, 0, left + 8, right - 8);
    y = isStrip ? strip : layOut(up.value, 1, bottom - 8, top + 8);
    const dot = (place, more) => shape("circle", { cx: x.of(place), cy: y.of(place), ...more });
    const letters = sliders[across.value].is_discrete ? Math.floor(40 / Math.max(1, x.ticks.length)) : Infinity;
    const middle = { "text-anchor": "middle" };
    plot.replaceChildren(
      shape("path", { class: "grid", d: x.ticks.map(([at]) => `M${at},${top}V${bottom}`).join("") }),
      shape("path", { class: "grid", d: y.ticks.map(([at]) => `M${left},${at}H${right}`).join("") }),
      shape("path", { class: "axis", d: `M${left},${top}V${bottom}H${right}` }),
      ...x.ticks.map(([at, text]) => shape("text", { x: at, y: bottom + 16, ...middle }, short(text, letters))),
      ...y.ticks.map(([at, text]) => shape("text", { x: left - 4, y: at + 4, "text-anchor": "end" }, short(text, sliders[up.value].is_discrete ? 6 : Infinity))),
      shape("text", { class: "title", x: (left + right) / 2, y: bottom + 36, ...middle }, sliders[across.value].name),
      shape("text", { class: "title", transform: `translate(12,${(top + bottom) / 2}) rotate(-90)`, ...middle }, isStrip ? "" : sliders[up.value].name),
      ...sample.map((place) => dot(place, { class: "point", r: 3, fill: label?.colours[label.of_items[place]] ?? "#3b6ea5" })),
      dot(chosen, { class: "ring", r: 7 }),
    );
    panel.querySelectorAll(".legend").forEach((legend, at) => (legend.hidden = at !== Number(colour.value)));
    describe(chosen);
  };

  const nearest = (distanceOf) => sample.reduce((best, place) => (distanceOf(place) < distanceOf(best) ? place : best), chosen);
  const pointedAt = ({ clientX, clientY }) => {
    const pointer = new DOMPoint(clientX, clientY).matrixTransform(plot.getScreenCTM().inverse());
    return nearest((place) => Math.hypot(x.of(place) - pointer.x, y.of(place) - pointer.y));
  };

  plot.addEventListener("pointermove", (event) => describe(pointedAt(event)));
  plot.addEventListener("pointerleave", () => describe(chosen));
  plot.addEventListener("click", (event) => choose(pointedAt(event)));
  plot.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!way) return;
    event.preventDefault();
    choose(
      nearest((place) => {
        const [dx, dy] = [x.of(place) - x.of(chosen), y.of(place) - y.of(chosen)];
        const [ahead, aside] = [dx * way[0] + dy * way[1], dx * way[1] + dy * way[0]];
        return ahead > 0 ? Math.hypot(ahead, 2 * aside) : Infinity;
      }),
    );
  });
  panel.querySelectorAll("select").forEach((select) => select.addEventListener("change", draw));
  onChoice((place) => {
    chosen = place;
    draw();
  });
}

document.querySelectorAll(".scatter").forEach(startScatter);
