// One picture, or one row, that follows every slider.
function startLive(panel) {
  const { graph, starts, sliders, shape, columns } = JSON.parse(panel.querySelector("script").textContent);
  const decode = loadGraph(graph);
  const inputs = panel.querySelectorAll("input");
  const outputs = panel.querySelectorAll("output");
  let origin = starts[0];
  let code;

  const paint = (values) => {
    const [height, width, channels] = shape;
    const image = new ImageData(width, height);
    for (let at = 0; at < 4 * height * width; at++) {
      image.data[at] = at % 4 === 3 ? 255 : 255 * values[(at >> 2) * channels + ((at % 4) % channels)];
    }
    panel.querySelector("canvas").getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  };

  const fill = (values) =>
    columns.forEach(({ index, centre, reach, digits }, place) => {
      const row = panel.querySelector("table").rows[place];
      row.querySelector(".number").textContent = values[index].toFixed(digits);
      row.querySelector(".bar span").style.transform = `scaleX(${Math.max(-1, Math.min(1, (values[index] - centre) / reach))})`;
    });

  const show = () => {
    sliders.forEach(({ texts }, at) => {
      outputs[at].textContent = texts[inputs[at].value];
      inputs[at].setAttribute("aria-valuetext", texts[inputs[at].value]);
    });
    (columns ? fill : paint)(decode(code));
  };

  const reset = () => {
    code = [...origin.code];
    panel.querySelector(".origin").textContent = origin.name;
    sliders.forEach(({ index, values }, at) => {
      const distances = values.map((value) => Math.abs(value - code[index]));
      inputs[at].value = distances.indexOf(Math.min(...distances));
    });
    show();
  };

  sliders.forEach(({ index, values }, at) =>
    inputs[at].addEventListener("input", () => {
      code[index] = values[inputs[at].value];
      show();
    }),
  );
  panel.querySelector("button").addEventListener("click", reset);
  document.addEventListener("click", ({ target }) => {
    const item = target.closest("[data-code]");
    if (!item) return;
    origin = { name: item.dataset.name, code: JSON.parse(item.dataset.code) };
    reset();
    if (!item.closest(".scatter")) panel.scrollIntoView({ block: "nearest" });
  });
  reset();
}

document.querySelectorAll(".live").forEach(startLive);
