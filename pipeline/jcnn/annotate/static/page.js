// The queue, the commands and their keys. Every button names its own keys in index.html.

import { Editor } from "./editor.js";

const AHEAD = 2; // Images that are loaded before their turn.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((one) => [one.id, one]));
const buttons = [...document.querySelectorAll("[data-command], [data-tool]")];
const button = Object.fromEntries(buttons.map((b) => [b.dataset.command ?? b.dataset.tool, b]));
const editor = new Editor(ui, showButtons);

let queue = { waiting: [], saved: [], classes: [] };
let current = null;
let loaded = new Map(); // Promises of a task's pictures, by its id.
const drafts = new Map(); // Edits that were left without accepting them, by the task's id.
const visited = [];

async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("jcnn annotate does not answer. Start it again on the same --port.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function load({ id }) {
  const picture = async (kind) => {
    const response = await call(`/tasks/${id}/${kind}`);
    return response.status === 204 ? null : createImageBitmap(await response.blob());
  };
  const pictures = loaded.get(id) ?? Promise.all(["image", "mask", "heatmap"].map(picture));
  pictures.catch(() => loaded.delete(id));
  return pictures;
}

async function refresh() {
  const words = ui.find.value;
  const found = await (await call(`/queue?find=${encodeURIComponent(words)}`)).json();
  if (words !== ui.find.value) return refresh();
  queue = found;
  showQueue();
}

async function open(task, { remember = true } = {}) {
  if (current && editor.canUndo && !ui.viewport.hidden) drafts.set(current.id, editor.history);
  if (current && remember) visited.push(current);
  current = task ?? null;
  ui.viewport.hidden = ui.model.hidden = true;
  ui.label.textContent = task?.label ?? "…";
  ui.name.textContent = task?.image ?? "";
  ui.origin.textContent = "";
  showQueue();
  const done = ui.find.value ? "No waiting image has this name." : "No image waits for a mask.";
  showEnding(task ? "" : done);
  if (!task) return;

  const next = queue.waiting.filter(({ id }) => id !== task.id).slice(0, AHEAD);
  loaded = new Map([task, ...next].map((one) => [one.id, load(one)]));
  const [image, mask, heatmap] = await loaded.get(task.id);
  showPictures(image, heatmap);
  ui.origin.textContent = task.saved ? "· saved" : mask ? "· estimated: correct it, or accept" : "";
  ui.viewport.hidden = ui.mask.hidden = false;
  editor.open(image, mask, drafts.get(task.id));
  drafts.delete(task.id);
}

/** Change the current task's mask or place, then go on to the next one. */
async function send(method, what, body) {
  await call(`/tasks/${current.id}/${what}`, { method, body });
  loaded.delete(current.id);
  if (what === "mask") {
    for (const task of [current, ...visited]) {
      if (task.id === current.id) task.saved = method === "PUT";
    }
    ui.viewport.hidden = true; // Leaves no draft.
  }
  await refresh();
  await open(queue.waiting[0]);
}

async function accept() {
  editor.penUp();
  if (current.saved && !editor.canUndo) return open(queue.waiting[0]);
  if (!editor.isEmpty) return send("PUT", "mask", editor.toPng());
  if (current.saved) return send("DELETE", "mask");
  throw new Error("Nothing is marked. Draw the evidence, or skip the image.");
}

async function noEvidence() {
  if (current.saved) return send("DELETE", "mask");
  editor.clear();
  await send("PUT", "mask", editor.toPng());
}

async function finish() {
  if (hasUnsavedWork() && !confirm("Some drawing is not accepted yet. Finish anyway?")) return;
  await call("/finish", { method: "POST" });
  await open(null);
  drafts.clear();
  document.body.inert = true;
  showEnding("Your masks are in data/drawn. Run `dvc repro` to train on them.");
}

function hasUnsavedWork() {
  return drafts.size > 0 || (!ui.viewport.hidden && editor.canUndo);
}

/** Run one change of image at a time, and show its fault. */
async function alone(action) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  ui.message.textContent = "";
  await Promise.resolve().then(action).catch(showFault);
  document.body.ariaBusy = "false";
  showButtons();
}

function toggle(layer) {
  layer.hidden = !layer.hidden;
  showButtons();
}

const commands = {
  accept: () => alone(accept),
  skip: () => alone(() => (current.saved ? open(queue.waiting[0]) : send("POST", "skip"))),
  previous: () => alone(() => open(visited.pop(), { remember: false })),
  noEvidence: () => alone(noEvidence),
  finish: () => alone(finish),
  undo: () => editor.undo(),
  redo: () => editor.redo(),
  clear: () => editor.clear(),
  thinner: () => editor.widenBy(1 / 1.4),
  thicker: () => editor.widenBy(1.4),
  zoomIn: () => editor.zoomBy(1.5),
  zoomOut: () => editor.zoomBy(1 / 1.5),
  showMask: () => toggle(ui.mask),
  showHeatmap: () => toggle(ui.heat),
};

function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function showFault(error) {
  ui.message.textContent = error.message;
}

function showEnding(text) {
  ui.ending.textContent = text;
  ui.ending.hidden = !text;
}

function showPictures(image, heatmap) {
  const paint = (canvas, { width, height }, ...layers) => {
    const context = Object.assign(canvas, { width, height }).getContext("2d");
    for (const layer of layers.filter(Boolean)) {
      context.drawImage(layer, 0, 0, width, height);
      context.globalAlpha = 0.6;
    }
  };
  paint(ui.photo, image, image);
  paint(ui.heat, heatmap ?? { width: 1, height: 1 }, heatmap);
  paint(ui.inset, { width: 460, height: (460 * image.height) / image.width }, image, heatmap);
  ui.model.hidden = !heatmap;
}

function showQueue() {
  const known = new Map([...ui.lists.querySelectorAll("img")].map((img) => [img.name, img]));
  for (const list of ["waiting", "saved"]) {
    ui[`${list}-count`].textContent = queue.counts[list].toLocaleString();
    ui[list].replaceChildren(...queue[list].map((task) => create(
      "button",
      {
        title: `${task.image} (${task.label})`,
        ariaCurrent: task.id === current?.id,
        onclick: () => alone(() => open(task)),
      },
      known.get(task.id) ?? create("img", { name: task.id, alt: "", src: `/tasks/${task.id}/preview` }),
    )));
  }
  ui.classes.replaceChildren(...queue.classes.flatMap(({ label, masks, clear }) => [
    create("dt", {}, label),
    create("dd", {}, clear ? "nothing to mark" : masks),
  ]));
}

function showButtons() {
  for (const one of buttons.filter(({ dataset }) => dataset.tool)) {
    one.ariaPressed = one.dataset.tool === editor.tool;
  }
  const shown = !ui.viewport.hidden;
  const own = queue.classes.find(({ label }) => label === current?.label);
  button.accept.disabled = button.clear.disabled = !shown;
  button.skip.disabled = !current;
  button.previous.disabled = !visited.length;
  button.undo.disabled = !shown || !editor.canUndo;
  button.redo.disabled = !shown || !editor.canRedo;
  button.showMask.ariaPressed = !ui.mask.hidden;
  button.showHeatmap.ariaPressed = !ui.heat.hidden;
  button.showHeatmap.disabled = ui.model.hidden;
  button.noEvidence.hidden = !shown || !own?.open;
  button.noEvidence.ariaPressed = own?.clear ?? false;
}

function pressKey(event) {
  const { key, target } = event;
  if (target === ui.find) {
    if (key === "Enter") alone(() => refresh().then(() => open(queue.waiting[0] ?? queue.saved[0])));
    if (key === "Enter" || key === "Escape") ui.find.blur();
    return;
  }
  if (target.tagName === "BUTTON" && (key === "Enter" || key === " ")) return;
  const letter = key.length === 1 ? key.toLowerCase() : key;
  const found = buttons.find(({ dataset }) => dataset.keys?.split(" ").includes(letter));
  if (event.metaKey || (event.ctrlKey && !event.altKey)) { // AltGr sets Ctrl and Alt.
    if (letter !== "z" && letter !== "y") return;
    (event.shiftKey ? button.redo : found).click();
  } else if (key in ARROWS) {
    editor.nudge(...ARROWS[key].map((sign) => sign * (event.altKey ? 2 : 16)));
  } else if (key === " ") {
    if (!ui.viewport.hidden) editor.penDown(event.shiftKey);
  } else if (key === "/") {
    ui.find.select();
  } else if (!found || found.hidden) {
    return;
  } else if (!event.repeat || found.closest("nav")) { // A held key must not accept unseen masks.
    found.click();
  }
  event.preventDefault();
}

for (const one of buttons) {
  const { command, tool, keys } = one.dataset;
  one.onclick = commands[command] ?? (() => editor.choose(tool));
  const [key] = keys?.split(" ") ?? [];
  if (key) one.append(create("kbd", {}, key.length === 1 ? key.toUpperCase() : key));
}
// A clicked button must not keep the focus, or Enter and Space would press it again.
addEventListener("mousedown", (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  document.activeElement.blur();
});
addEventListener("keydown", pressKey);
addEventListener("keyup", ({ key }) => key === " " && editor.penUp());
addEventListener("beforeunload", (event) => hasUnsavedWork() && event.preventDefault());
ui.find.oninput = () => refresh().catch(showFault);

document.body.ariaBusy = "false";
alone(() => refresh().then(() => open(queue.waiting[0])));
