// A picture of a plot, with a button over each point.
export default {
  render({ model, el }) {
    el.className = "lw lw-points";
    const picture = document.createElement("div");
    const buttons = document.createElement("div");
    const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
    el.append(picture, buttons, tip);

    function button({ id, x, y, text }) {
      const point = document.createElement("button");
      point.setAttribute("aria-label", text);
      point.style.left = `${100 * x}%`;
      point.style.top = `${100 * y}%`;
      point.onclick = () => model.send({ id });
      point.onmouseleave = point.onblur = () => (tip.hidden = true);
      point.onmouseenter = point.onfocus = () => {
        tip.textContent = text;
        tip.style.top = `calc(${100 * y}% + 12px)`;
        tip.style.left = x < 0.5 ? `${100 * x}%` : "";
        tip.style.right = x < 0.5 ? "" : `${100 - 100 * x}%`;
        tip.hidden = false;
      };
      return point;
    }

    function draw() {
      picture.innerHTML = model.get("svg");
      buttons.replaceChildren(...model.get("points").map(button));
      tip.hidden = true;
    }

    model.on("change:svg change:points", draw);
    draw();
  },
};
