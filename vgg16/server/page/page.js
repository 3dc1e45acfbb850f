// Names, labels and reasons are only ever set as text, never as HTML.

const FIRST_MAPS = 64;
const $ = id => document.getElementById(id);
const count = number => number.toLocaleString("en");
const milliseconds = seconds => `${(seconds * 1000).toFixed(1)} ms`;

let model = null;
let token = "";
let photo = null;
let openLayer = null;
const rows = new Map();  // by layer name
const underWay = new Map();  // the newest request for each part of the page

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fillBar(node, share) {
  node.style.setProperty("--share", `${100 * share}%`);
}

async function ask(path, options = {}) {
  const headers = token ? {Authorization: `Bearer ${token}`} : {};
  const reply = await fetch(path, {...options, headers}).catch(() => {
    throw new Error("the server can't be reached; is it still running?");
  });
  const body = await reply.json().catch(() => ({error: `the server answered ${reply.status}`}));
  if (reply.status === 401) {
    $("sign-in").hidden = false;
    $("token").focus();
    throw new Error(token ? "the token is wrong" : "the token is needed first");
  }
  if (body.error) throw new Error(body.error);
  return body;
}

// A slow reply must never replace that of a later photo or click, so a new request ends the one before.
async function askAboutPhoto(part, query, show, fail) {
  underWay.get(part)?.abort();
  const request = new AbortController();
  underWay.set(part, request);
  const path = `page/${part}?${new URLSearchParams(query)}`;
  try {
    const found = await ask(path, {method: "POST", body: photo, signal: request.signal});
    if (!request.signal.aborted) await show(found);
  } catch (error) {
    if (!request.signal.aborted) fail(error.message);
  }
}

async function loadModel() {
  try {
    model = await ask("model");
  } catch (error) {
    if (token || $("sign-in").hidden) $("problem").textContent = `Can't start: ${error.message}`;
    return;
  }
  if (!$("sign-in").hidden) $("choose").focus();
  $("sign-in").hidden = true;
  $("problem").textContent = "";
  $("model").textContent =
    `${model.architecture}, with ${count(model.parameters)} parameters and ${count(model.classes.length)} classes`;
  $("heat-figure").hidden = $("classes").hidden = !model.classes.length;
  $("names").replaceChildren();
  for (const {label} of model.classes) $("names").append(new Option(label));
  const most = Math.max(...model.layers.map(layer => layer.parameters));
  $("layers").replaceChildren(...model.layers.map(layer => layerRow(layer, most)));
  $("all-parameters").textContent = count(model.parameters);
  $("network").hidden = false;
}

async function usePhoto(file) {
  const name = file.name || "the photo";
  const fail = reason => {
    photo = null;
    $("answer").hidden = true;
    $("status").textContent = "";
    $("problem").textContent = `Can't use ${name}: ${reason}`;
    showLayer(openLayer);
  };
  await ready;
  for (const request of underWay.values()) request.abort();
  showTimes({});
  $("problem").textContent = "";
  if (model && file.size > model.limits.max_megabytes * 1e6) {
    return fail(`it is larger than the limit of ${model.limits.max_megabytes} MB`);
  }
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    return fail("it is a folder, or can't be read");
  }
  photo = file;
  $("status").textContent = `Looking at ${name}…`;
  await askAboutPhoto("answer", {}, async answer => {
    showAnswer(name, answer);
    // One after another, so that nothing else is running while the layers are timed.
    if (answer.predictions.length) await showHeat(answer.predictions[0].id);
    if (photo === file) await showLayer(openLayer);
    if (photo === file) await askAboutPhoto("times", {}, found => showTimes(found.seconds), reason => {
      $("problem").textContent = `Can't time the layers: ${reason}`;
    });
  }, fail);
}

function showAnswer(name, answer) {
  $("crop").src = $("heat").src = answer.crop;
  $("unfamiliar").hidden = !answer.unfamiliar;
  $("top").replaceChildren(...answer.predictions.map(({index, id, label, probability}) => {
    const cells = [label, `${(100 * probability).toFixed(1)}%`].map(text => element("span", {}, text));
    const button = element("button", {className: "bar", value: index, onclick: () => showHeat(id)}, ...cells);
    fillBar(button, probability);
    return element("li", {}, button);
  }));
  $("status").textContent = answer.predictions.length ? `${name}: most likely ${answer.predictions[0].label}` : name;
  $("heat-caption").textContent = "Finding the evidence…";
  $("answer").hidden = false;
}

function showHeat(label) {
  $("heat").classList.add("waiting");
  $("class-problem").textContent = "";
  return askAboutPhoto("heat", {label}, found => {
    Object.assign($("heat"), {src: found.picture, alt: `Heat map for ${found.label}`, className: ""});
    $("heat-caption").textContent = `${found.is_blank ? "No evidence" : "Evidence"} for ${found.label}`;
    $("key").style.background = `linear-gradient(to right, ${found.key.map(colour => `rgb(${colour})`)})`;
    for (const button of $("top").querySelectorAll("button")) {
      button.setAttribute("aria-pressed", Number(button.value) === found.index);
    }
  }, reason => {
    $("heat").className = "";
    $("class-problem").textContent = `No heat map: ${reason}`;
  });
}

function layerRow(layer, mostParameters) {
  const button = element("button", {}, layer.name);
  button.setAttribute("aria-expanded", false);
  const parameters = element("td", {className: "bar"}, layer.parameters ? count(layer.parameters) : "");
  fillBar(parameters, layer.parameters / mostParameters);
  const time = element("td", {className: "bar"});
  const row = element(
    "tr",
    {className: "layer", onclick: () => toggleLayer(layer)},
    element("th", {scope: "row"}, button), element("td", {}, layer.shape.slice(1).join("×")), parameters, time,
  );
  rows.set(layer.name, {row, button, time});
  return row;
}

function showTimes(seconds) {
  const all = Object.values(seconds);
  for (const [name, {time}] of rows) {
    time.textContent = name in seconds ? milliseconds(seconds[name]) : "";
    fillBar(time, seconds[name] / Math.max(...all) || 0);
  }
  $("all-time").textContent = all.length ? milliseconds(all.reduce((sum, part) => sum + part)) : "";
}

function toggleLayer(layer) {
  showLayer(layer === openLayer ? null : layer);
  rows.get(layer.name).row.scrollIntoView({block: "nearest"});  // closing a layer above it moves it up
}

async function showLayer(layer) {
  openLayer = layer;
  underWay.get("maps")?.abort();
  document.querySelector(".inside")?.remove();
  for (const [name, {row, button}] of rows) {
    row.classList.toggle("open", name === layer?.name);
    button.setAttribute("aria-expanded", name === layer?.name);
  }
  if (!layer) return;
  const cell = element("td", {colSpan: 4}, note(photo ? "Working…" : "Choose a photo to see this layer's output."));
  rows.get(layer.name).row.after(element("tr", {className: "inside"}, cell));
  if (!photo) return;
  await askAboutPhoto(
    "maps",
    {layer: layer.name},
    found => cell.replaceChildren(...(found.maps ? mapsView : valuesView)(layer, found)),
    reason => cell.replaceChildren(element("p", {className: "problem", role: "alert"}, reason)),
  );
}

function note(text) {
  return element("p", {className: "note"}, text);
}

function mapsView(layer, {maps}) {
  const tile = ({name, picture, filter}) => element(
    "figure", {},
    element("img", {src: picture, alt: `Channel ${name}`}),
    element("figcaption", {}, filter ? element("img", {className: "filter", src: filter, alt: "Its filter"}) : "", name),
  );
  const grid = element("div", {className: "maps", tabIndex: -1}, ...maps.slice(0, FIRST_MAPS).map(tile));
  const more = element("button", {hidden: maps.length <= FIRST_MAPS}, `Show ${maps.length - FIRST_MAPS} more`);
  more.onclick = () => {
    grid.append(...maps.slice(FIRST_MAPS).map(tile));
    grid.focus({preventScroll: true});
    more.remove();
  };
  const words = layer.kind === "input" ? ["The crop's three colour channels."] : [
    `${count(layer.shape.at(-1))} feature maps, most active first. White is each map's own strongest response.`,
    `Each value depends on up to ${layer.receptive_field}×${layer.receptive_field} pixels of the crop.`,
    maps[0].filter ? "Under each map is the filter that made it, where mid-grey is a weight of zero." : "",
  ];
  return [note(words.join(" ")), grid, more];
}

function valuesView(layer, {picture, largest, zeros}) {
  const silent = zeros ? `, of which ${count(zeros)} are zero` : "";
  return [
    note(`${count(layer.shape.at(-1))} values${silent}. Each is a square, and the largest are white.`),
    element("img", {src: picture, alt: `The values of ${layer.name}`}),
    element("ol", {}, ...largest.map(({name, value}) => element("li", {}, `${name}: ${value.toFixed(2)}`))),
  ];
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  if ($("file").files.length) usePhoto($("file").files[0]);
  $("file").value = "";  // so that the same file can be chosen again
};
$("other").onsubmit = event => {
  event.preventDefault();
  showHeat($("other-name").value);
};
$("sign-in").onsubmit = event => {
  event.preventDefault();
  token = $("token").value.trim().replace(/[^!-~]/g, "?");  // a header can hold nothing else
  loadModel();
};
document.addEventListener("paste", event => {
  if (event.clipboardData.files.length) usePhoto(event.clipboardData.files[0]);
});
document.addEventListener("dragover", event => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", event => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (event.dataTransfer.files.length) usePhoto(event.dataTransfer.files[0]);
  else $("problem").textContent = "That was a link or text. Save or copy the picture itself, and drop or paste that.";
});

const ready = loadModel();
