// The cards' sliders. If the page can run the decoder they all move one code. If not, each steps through its own frames.
const decode = contents.graph && loadGraph(contents.graph);
const startList = document.querySelector(".start select");
let startPlace, code;

const cards = [...document.querySelectorAll(".card")].map((element, at) => {
  const slider = contents.sliders[at];
  const draw = VIEWS[slider.view.kind](element.querySelector(".view"), slider.view);
  return { ...slider, at, element, draw, input: element.querySelector("input") };
});

function showCards() {
  const decoded = decode && decode(code);
  const start = contents.starts.indexOf(contents.rows[startPlace]);
  for (const { at, element, draw, input, stops, view } of cards) {
    const { text, step } = stops[input.value];
    element.querySelector("output").textContent = text;
    input.setAttribute("aria-valuetext", text);
    if (decoded) draw(view.indices?.map((index) => decoded[index]) ?? decoded);
    else draw(contents.frames[start][at][step]);
    if (contents.real_ids) element.querySelector(".real").textContent = contents.real_ids[start][at][step];
  }
}

function startFrom(place) {
  startPlace = place;
  code = [...contents.codes[place]];
  for (const card of cards) {
    const value = code[card.index];
    card.stops = contents.sliders[card.at].stops;
    const distanceOf = (stop) => Math.abs(stop.value - value);
    if (decode && !card.stops.some((stop) => distanceOf(stop) < 1e-4)) {
      // The item's own value becomes a stop, so that the slider says what is decoded even beyond its usual range.
      card.stops = [...card.stops, { value, text: contents.texts[card.at][place] }].sort((a, b) => a.value - b.value);
    }
    const distances = card.stops.map(distanceOf);
    card.input.max = card.stops.length - 1;
    card.input.value = distances.indexOf(Math.min(...distances));
  }
  if (startList) startList.value = contents.rows[place];
  showCards();
}

for (const card of cards) {
  card.input.addEventListener("input", () => {
    code[card.index] = card.stops[card.input.value].value;
    showCards();
  });
}
startList?.addEventListener("change", () => choose(placeOfRow(startList.value)));
document.querySelector(".start button").addEventListener("click", () => startFrom(startPlace));
onChoice((place) => {
  if (decode || contents.starts.includes(contents.rows[place])) startFrom(place);
});
