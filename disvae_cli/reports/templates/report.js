for (const card of document.querySelectorAll(".slider")) {
  const { values, frames } = JSON.parse(card.querySelector("script").textContent);
  const slider = card.querySelector("input");

  const show = () => {
    const item = document.querySelector("[name=start]:checked")?.value ?? 0;
    const frame = frames[item][slider.value];
    card.querySelector("output").textContent = values[slider.value];
    slider.setAttribute("aria-valuetext", values[slider.value]);
    if (typeof frame === "string") {
      card.querySelector("img").src = frame;
      return;
    }
    frame.forEach(([text, bar], place) => {
      const row = card.querySelector("table").rows[place];
      row.querySelector(".number").textContent = text;
      row.querySelector(".bar span").style.transform = `scaleX(${bar})`;
    });
  };

  slider.addEventListener("input", show);
  document.querySelector("fieldset")?.addEventListener("change", show);
}
