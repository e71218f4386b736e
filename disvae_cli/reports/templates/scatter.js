// Any two latents of some items, coloured by a label.
function startScatter(panel) {
  const { codes, names, pictures, labels } = JSON.parse(panel.querySelector("script").textContent);
  const [across, up, colour] = panel.querySelectorAll("select");
  const canvas = panel.querySelector("canvas");
  const pen = canvas.getContext("2d");
  let xs, ys;

  const spread = (latent) => {
    const values = codes.map((code) => code[latent]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return values.map((value) => canvas.width * (0.03 + (0.94 * (value - low)) / (high - low || 1)));
  };

  const draw = () => {
    [xs, ys] = [spread(across.value), spread(up.value).map((y) => canvas.height - y)];
    const label = labels[colour?.value];
    pen.clearRect(0, 0, canvas.width, canvas.height);
    xs.forEach((x, at) => {
      pen.fillStyle = label?.colours[at] ?? "#3b6ea5";
      pen.beginPath();
      pen.arc(x, ys[at], 6, 0, 2 * Math.PI);
      pen.fill();
    });
    panel.querySelectorAll(".legend").forEach((legend, at) => (legend.hidden = at !== Number(colour.value)));
  };

  const point = ({ offsetX, offsetY }) => {
    const zoom = canvas.width / canvas.clientWidth;
    const distances = xs.map((x, at) => Math.hypot(x - zoom * offsetX, ys[at] - zoom * offsetY));
    const at = distances.indexOf(Math.min(...distances));
    Object.assign(canvas.dataset, { name: names[at], code: JSON.stringify(codes[at]) });
    panel.querySelector("figcaption").textContent = [names[at], labels[colour?.value]?.texts[at]].filter(Boolean).join(": ");
    if (pictures.length) panel.querySelector("img").src = pictures[at];
  };

  panel.addEventListener("change", draw);
  canvas.addEventListener("pointermove", point);
  canvas.addEventListener("pointerdown", point);
  draw();
}

document.querySelectorAll(".scatter").forEach(startScatter);
