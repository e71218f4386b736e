// What a slider moves. Each view takes its element and its description, and returns a function that draws a frame.
function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
  element.textContent = text;
  return element;
}

// A function that takes the range of `values` to the pixels from `start` to `end`.
function scale(values, start, end) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return (value) => start + (end - start) * (high > low ? (value - low) / (high - low) : 0.5);
}

// A frame is a picture's address, or its pixels.
function pictureView(element, { shape: [height, width, channels] }) {
  const picture = element.firstElementChild;
  return (frame) => {
    if (typeof frame === "string") {
      picture.src = frame;
      return;
    }
    const image = new ImageData(width, height);
    for (let at = 0; at < 4 * height * width; at++) {
      image.data[at] = at % 4 === 3 ? 255 : 255 * frame[(at >> 2) * channels + ((at % 4) % channels)];
    }
    picture.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  };
}

function columnsView(element, { columns }) {
  const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
  return (frame) =>
    columns.forEach(({ centre, reach, digits, texts }, at) => {
      const [row, value] = [element.querySelector("tbody").rows[at], frame[at]];
      const decimals = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
      row.querySelector(".number").textContent = texts.length
        ? texts[clamp(Math.round(value), 0, texts.length - 1)]
        : value.toLocaleString("en-US", decimals);
      row.querySelector(".bar span").style.transform = `scaleX(${clamp((value - centre) / reach, -1, 1)})`;
    });
}

function curveView(element, { places, ends }) {
  const [left, right, top, bottom] = [52, 322, 10, 176];
  const x = (place) => left + ((right - left) * (place - places[0])) / (places.at(-1) - places[0]);
  const marks = [places[0], places[places.length >> 1], places.at(-1)];
  return (frame) => {
    const values = [...ends.flat(), ...frame];
    const y = scale(values, bottom, top);
    const line = (curve, name) =>
      shape("polyline", { class: name, points: places.map((place, at) => `${x(place)},${y(curve[at])}`).join(" ") });
    element.querySelector("svg").replaceChildren(
      shape("path", { class: "axis", d: `M${left},${top}V${bottom}H${right}` }),
      ...marks.map((place) => shape("text", { x: x(place), y: bottom + 17, "text-anchor": "middle" }, place)),
      ...[Math.min(...values), Math.max(...values)].map((value) =>
        shape("text", { x: left - 4, y: y(value) + 4, "text-anchor": "end" }, Number(value.toPrecision(3))),
      ),
      ...ends.map((curve, at) => line(curve, ["low", "high"][at])),
      line(frame, "now"),
    );
  };
}

const VIEWS = { picture: pictureView, columns: columnsView, curve: curveView };
