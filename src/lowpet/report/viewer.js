// Each picture holds all slices in grey, one below the other. This cuts one out and colours it.
const byId = (id) => document.getElementById(id);
const { views, colours } = JSON.parse(byId("data").textContent);
let shown = [];

function colour(context, greys, name) {
  const { data } = greys, table = colours[name];
  for (let at = 0; at < data.length; at += 4) {
    const entry = 4 * data[at];
    for (let part = 0; part < 4; part++) data[at + part] = table[entry + part];
  }
  context.putImageData(greys, 0, 0);
}

function draw() {
  const view = views[byId("view").selectedIndex], [width, height] = view.size, slice = Number(byId("slice").value);
  byId("height").textContent = `${view.heights_mm[slice]} mm`;
  for (const { context, picture, kind } of shown) {
    if (!picture.complete) continue;
    context.drawImage(picture, 0, slice * height, width, height, 0, 0, width, height);
    colour(context, context.getImageData(0, 0, width, height), kind);
  }
}

function chooseKind() {
  const view = views[byId("view").selectedIndex], wanted = byId("kind").value;
  byId("panels").replaceChildren();
  shown = view.panels.map((panel) => {
    const kind = [wanted, "image", "grey"].find((each) => each in panel);
    const figure = byId("panels").appendChild(document.createElement("figure"));
    const canvas = figure.appendChild(document.createElement("canvas"));
    [canvas.width, canvas.height] = view.size;
    figure.appendChild(document.createElement("figcaption")).textContent = panel.name;
    const picture = Object.assign(new Image(), { onload: draw, src: panel[kind] });
    return { context: canvas.getContext("2d", { willReadFrequently: true }), picture, kind };
  });
  const [low, high] = view.scales[wanted].map((value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 }));
  byId("low").textContent = low;
  byId("high").textContent = `${high} ${view.units}`;
  const ramp = new ImageData(Uint8ClampedArray.from({ length: 1024 }, (_, at) => at >> 2), 256);
  colour(byId("bar").getContext("2d"), ramp, wanted);
}

function chooseView() {
  const view = views[byId("view").selectedIndex], before = byId("kind").value;
  const kinds = ["image", "error", "bias", "deviation"].filter((kind) => kind in view.scales);
  byId("kind").replaceChildren(...kinds.map((kind) => new Option(kind, kind, false, kind === before)));
  Object.assign(byId("slice"), { max: view.heights_mm.length - 1, value: view.start });
  byId("profile").src = view.profile;
  chooseKind();
}

byId("view").onchange = chooseView;
byId("kind").onchange = chooseKind;
byId("slice").oninput = draw;
chooseView();
