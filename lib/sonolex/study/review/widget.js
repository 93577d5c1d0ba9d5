// Draws the `view` and `picture` of widget.py, and sends the reader's actions back. It decides nothing itself.

const COMMANDS = [
  ["accept", "Accept", "Enter"],
  ["mark_normal", "Normal", "n"],
  ["delete", "Delete nodule", "Delete"],
  ["make_first", "Make first", "f"],
  ["undo", "Undo", "z"],
  ["back", "Back", "ArrowLeft"],
  ["forward", "Skip", "ArrowRight"],
];
const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→" };
const SAME_KEYS = { Backspace: "Delete" };
const HELP =
  "Drag a box to add a nodule, or over one to move it; with Shift, any box moves the selected one. " +
  "Drag an outline to reshape it. Dashed values are the model's suggestions, and become labels when you accept.";
const LEAST_DRAG = 5; // pixels of the scan
const POINTS = 96; // of an outline that is being reshaped
const REACH = 5; // how many of them follow the pointer, each way

function element(tag, attributes = {}, ...children) {
  const inSvg = ["svg", "image", "polygon", "rect", "text", "g"].includes(tag);
  const made = inSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

function evenPoints(polygon) {
  const step = polygon.getTotalLength() / POINTS;
  return Array.from({ length: POINTS }, (_, i) => polygon.getPointAtLength(i * step)).map(({ x, y }) => [x, y]);
}

function pulled(points, from, to) {
  const distances = points.map(([x, y]) => Math.hypot(x - from[0], y - from[1]));
  const nearest = distances.indexOf(Math.min(...distances));
  return points.map(([x, y], i) => {
    const apart = Math.min(Math.abs(i - nearest), POINTS - Math.abs(i - nearest));
    const share = Math.exp(-((apart / REACH) ** 2) / 2);
    return [x + share * (to[0] - from[0]), y + share * (to[1] - from[1])];
  });
}

function toggled(name, value, current) {
  const chosen = current ? current.split(" & ") : [];
  if (chosen.includes(value)) return chosen.filter((other) => other !== value).join(" & ");
  if (name !== "margin" || value === "circumscribed") return value;
  return [...chosen.filter((other) => other !== "circumscribed"), value].join(" & ");
}

function render({ model, el }) {
  const send = (action, given = {}) => model.send({ action, with: given, image: model.get("view").image });
  const [image, shapes, panel] = [element("image"), element("g"), element("div", { class: "panel" })];
  const svg = element("svg", { onpointerdown: startDrag, role: "img", "aria-label": "The scan" }, image, shapes);
  const [header, footer] = [element("div", { class: "header" }), element("small")];
  const button = (attributes, action, ...words) =>
    element("button", { ...attributes, onclick: () => (root.focus({ preventScroll: true }), action()) }, ...words);
  const commands = COMMANDS.map(([action, words, key]) =>
    button({}, () => send(action), `${words} `, element("kbd", {}, KEY_NAMES[key] ?? key)),
  );
  const root = element(
    "div",
    { class: "sonolex-review", tabindex: 0, "data-lm-suppress-shortcuts": "true", onkeydown: pressKey },
    header,
    element("div", { class: "row" }, ...commands),
    element("div", { class: "work" }, svg, panel),
    footer,
  );

  function pressKey(event) {
    const command = COMMANDS.find(([, , key]) => key === (SAME_KEYS[event.key] ?? event.key));
    if (!command || event.target !== root || ((event.ctrlKey || event.metaKey) && event.key !== "z")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) send(command[0]);
  }

  function startDrag(down) {
    if (down.button !== 0) return;
    const at = (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
      return [x, y];
    };
    const [from, edge] = [at(down), down.target.classList.contains("edge")];
    const number = Number(down.target.dataset.number);
    const points = edge ? evenPoints(down.target) : null;
    const preview = shapes.appendChild(element("polygon", { class: "preview" }));
    const shape = (to) => (edge ? pulled(points, from, to) : [from, [to[0], from[1]], to, [from[0], to[1]]]);
    down.preventDefault();
    root.focus({ preventScroll: true });
    svg.setPointerCapture(down.pointerId);
    svg.onpointermove = (event) => preview.setAttribute("points", shape(at(event)).join(" "));
    svg.onpointerup = (event) => {
      const to = at(event);
      const dragged = Math.hypot(to[0] - from[0], to[1] - from[1]) >= LEAST_DRAG;
      svg.onpointermove = svg.onpointerup = null;
      if (!dragged) preview.remove();
      if (edge || (!dragged && number >= 0)) send("select", { number });
      if (dragged && edge) send("reshape", { outline: shape(to) });
      else if (dragged) send("draw_box", { corners: [from, to], move: event.shiftKey });
    };
  }

  function outline(finding, number, view) {
    const common = { points: finding.outline.join(" "), "data-number": number };
    const [x, y] = [0, 1].map((axis) => Math.min(...finding.outline.map((point) => point[axis])));
    const size = model.get("picture").width / 28;
    return [
      element("polygon", { ...common, class: number === view.selected ? "nodule selected" : "nodule" }),
      element("polygon", { ...common, class: "edge" }),
      element("text", { x, y: Math.max(y, size), "font-size": size }, number + 1),
    ];
  }

  function choices(name, values, finding) {
    const current = finding.labels[name];
    const buttons = values.map((value) => {
      const pressed = (current ?? "").split(" & ").includes(value);
      const attributes = { "aria-pressed": pressed, class: finding.given.includes(name) ? "" : "suggested" };
      return button(attributes, () => send("label", { name, value: toggled(name, value, current) }), value);
    });
    const title = name === "category" ? "your category" : name;
    return element("div", { class: "choices", role: "group", "aria-label": name }, element("b", {}, title), element("div", { class: "row" }, ...buttons));
  }

  function showPicture() {
    const { width, height, source } = model.get("picture");
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    for (const [name, value] of Object.entries({ width, height, href: source })) image.setAttribute(name, value);
  }

  function showView() {
    const view = model.get("view");
    const finding = view.findings[view.selected];
    const rename = (event) => (root.focus({ preventScroll: true }), send("name_patient", { patient: event.target.value }));
    header.replaceChildren(
      element("b", {}, view.image),
      element("label", {}, "patient ", element("input", { value: view.patient, onchange: rename })),
      element("span", { class: "state" }, view.state),
      element("span", {}, `${view.reader}: ${view.done} of ${view.scans} done`),
    );
    shapes.replaceChildren(...view.findings.flatMap((own, number) => outline(own, number, view)));
    const tabs = view.findings.map((_, number) =>
      button({ "aria-pressed": number === view.selected }, () => send("select", { number }), `Nodule ${number + 1}`),
    );
    const without = view.normal ? "Normal: no nodule." : "Drag a box around a nodule, or mark the scan normal.";
    panel.replaceChildren(
      element("div", { class: "row" }, ...tabs),
      ...(finding ? Object.entries(view.options).map(([name, values]) => choices(name, values, finding)) : []),
      element("p", { role: "alert" }, view.message),
      element("p", { class: "answer" }, finding ? finding.answer : without),
      element("p", {}, view.note),
    );
    footer.textContent = `${HELP} ${view.footer}`;
  }

  model.on("change:picture", showPicture);
  model.on("change:view", showView);
  showPicture();
  showView();
  el.append(root);
}

export default { render };
