// The image in hand, and the commands that change or leave it.

import { ask, call, picture, showFault, ui } from "./api.js";
import { Editor } from "./editor.js";
import { offerToFinish } from "./finish.js";
import { bindKeys, button, buttons } from "./keys.js";
import { showQueue, showSearch, showTasks } from "./lists.js";
import { select } from "./select.js";

const AHEAD = 2; // Images that are loaded before their turn.
const LOOK = 500; // Milliseconds for which a proposal must be seen before it can be accepted.

const editor = new Editor(ui, { canDraw, onSelect, onChange: showState });
const { mask } = editor;

let artefacts = location.hash === "#artefacts";
let queue = { waiting: [], saved: [], classes: [] };
let current = null; // The task, with the `start` of its mask and whether it is `seen` or `pending`.
let loaded = new Map(); // Promises of a task's photo and heatmap, by its id.
let selecting = Promise.resolve();
const drafts = new Map(); // Edits that were left without accepting them, by the task's id.
const visited = [];

const isBusy = () => document.body.ariaBusy === "true";
const isEdited = () => Boolean(current?.start) && (mask.state !== current.start || editor.isDrawing);
const listing = () => ({ current, onOpen: (task) => alone(() => open(task)) });

function canDraw() {
  // A selection that is on its way would replace any stroke.
  return Boolean(current?.start) && !isBusy() && (!current.pending || editor.tool === "select");
}

function load({ id }) {
  const pictures = [picture(`/tasks/${id}/image`), picture(`/tasks/${id}/heatmap`).catch(() => null)];
  const both = Promise.all(pictures);
  both.catch(() => loaded.delete(id));
  return both;
}

async function refresh() {
  queue = await ask(`/queue?artefacts=${artefacts}`);
  showLists();
}

async function search() {
  const words = ui.find.value;
  const result = await ask(`/search?artefacts=${artefacts}&find=${encodeURIComponent(words)}`);
  if (words === ui.find.value) showSearch(result, listing());
  return result;
}

async function open(task, { remember = true } = {}) {
  editor.finishShape();
  selecting = Promise.resolve();
  if (isEdited()) drafts.set(current.id, { ...current, history: mask.history });
  if (current && remember) visited.push(current);
  current = null;
  ui.viewport.hidden = ui.model.hidden = true;
  ui.none.hidden = Boolean(task);
  ui.sheets.close();
  if (task) await show(task);
  await refresh();
}

async function show(task) {
  const next = queue.waiting.filter(({ id }) => id !== task.id).slice(0, AHEAD);
  loaded = new Map([task, ...next].map((one) => [one.id, loaded.get(one.id) ?? load(one)]));
  const pictures = loaded.get(task.id);
  current = { ...task, pending: 0 }; // If it cannot be shown, it can still be skipped.
  // Another tab may have saved it, so neither its state nor its mask is loaded ahead.
  const fresh = await ask(`/tasks/${task.id}/open`, { method: "POST" });
  const [image, heatmap] = await pictures;
  const draft = drafts.get(task.id);
  const saved = fresh.saved && !draft ? await picture(`/tasks/${task.id}/mask`) : null;
  showPictures(image, heatmap);
  ui.viewport.hidden = ui.mask.hidden = false;
  editor.open(image, saved, draft?.history);
  current = draft ? { ...draft, pending: 0 } : { ...fresh, start: mask.state, seen: fresh.saved, pending: 0 };
  drafts.delete(task.id);
  if (!fresh.saved && !draft) propose(current).catch(showFault);
}

/** The photo does not wait for its proposal, which never replaces what the user has begun. */
async function propose(task) {
  task.awaitsProposal = true;
  const proposal = await picture(`/tasks/${task.id}/mask`).finally(() => { task.awaitsProposal = false; });
  if (task !== current) return;
  if (proposal && !isEdited() && !mask.canRedo && !task.pending) {
    mask.open(proposal, proposal);
    Object.assign(task, { start: mask.state, isProposal: true });
    setTimeout(() => { task.seen = true; showState(); }, LOOK);
  }
  showState();
}

function onSelect(gesture) {
  const task = current;
  task.pending += 1;
  selecting = selecting
    .then(() => task === current && select(task, mask, gesture, !task.saved && mask.state === task.start))
    .then((state) => task === current && mask.commit(state))
    .catch(showFault)
    .finally(() => { task.pending -= 1; showState(); });
}

/** Save or delete the mask. If another tab was first, keep both versions at hand. */
async function write(method, body) {
  const path = `/tasks/${current.id}`;
  try {
    const headers = { "If-Match": current.version };
    Object.assign(current, await ask(`${path}/mask`, { method, body, headers }));
  } catch (error) {
    if (!error.isConflict) throw error;
    Object.assign(current, await ask(`${path}/open`, { method: "POST" }));
    if (current.saved) mask.putBehind(await picture(`${path}/mask`));
    current.start = {};
    throw new Error(`${error.message} Undo shows that version. Accept saves the one that you see.`);
  } finally {
    await refresh();
  }
}

async function accept() {
  if (editor.finishShape() || current.pending) return; // Its result has yet to be seen.
  if (ui.mask.hidden) return toggle(ui.mask);
  if (current.saved && !isEdited()) return open(queue.waiting[0]);
  if (mask.isEmpty && current.saved) return remove();
  if (mask.isEmpty) throw new Error("Nothing is marked. Draw it, or skip the image.");
  if (!isEdited() && !current.seen) return;
  await write("PUT", mask.toPng());
  current.start = mask.state;
  await open(queue.waiting[0]);
}

async function remove() {
  await write("DELETE");
  mask.clear();
  Object.assign(current, { start: {}, isProposal: false }); // It stays among the unaccepted edits.
  ui.message.textContent = "The mask is deleted. To get it back, undo and accept.";
}

async function skip() {
  if (!current.saved) await call(`/tasks/${current.id}/skip`, { method: "POST" });
  await refresh();
  await open(queue.waiting[0]);
}

/** The image and its drawing stay, so the same key takes it back. */
async function noEvidence() {
  if (current.blank) return write("DELETE");
  if (current.saved) throw new Error("This image has a mask, so its class has something to mark.");
  if (!confirm(`Does no image of ${current.label} have anything to mark?`)) return;
  await write("PUT", mask.toPng({ empty: true }));
  if (!isEdited()) mask.open(ui.mask);
  if (!mask.canUndo) current.start = mask.state;
  ui.message.textContent = `${current.label} has nothing to mark. N takes that back, and S goes on.`;
}

async function switchMode() {
  artefacts = !artefacts;
  await refresh();
  await open(queue.waiting[0]);
}

async function showUnsure() {
  ui.sheets.showModal();
  ui["unsure-note"].textContent = "Estimating…";
  ui.unsure.replaceChildren();
  const tasks = await ask(`/unsure?artefacts=${artefacts}`);
  showTasks(ui.unsure, tasks, { ...listing(), proposals: true });
  ui["unsure-note"].textContent = tasks.length
    ? "The least sure come first. Open any whose outline is wrong." : "There is no estimate yet.";
}

async function finish() {
  editor.finishShape();
  await refresh();
  const unsaved = [...drafts.values(), ...(isEdited() ? [current] : [])];
  offerToFinish(queue.counts.files, unsaved.map(({ image }) => image), () => {
    drafts.clear();
    current = null;
  });
}

async function openFound() {
  const [task] = (await search()).found;
  if (!task) return;
  ui.find.value = "";
  ui.results.hidden = true;
  ui.find.blur();
  await open(task);
}

/** Run one change of image at a time, and show its fault. Drawing is blocked meanwhile. */
async function alone(action) {
  if (isBusy()) return;
  document.body.ariaBusy = "true";
  ui.message.textContent = "";
  await Promise.resolve().then(action).catch(showFault);
  document.body.ariaBusy = "false";
  showState();
}

function toggle(layer) {
  layer.hidden = !layer.hidden;
  showState();
}

/** Say which aids are missing, as soon as the server knows. */
async function watchAids() {
  const { settled, clicks, proposals } = await ask("/aids");
  ui.missing.textContent = [settled ? clicks : "Click to select is loading.", proposals].filter(Boolean).join(" ");
  button.select.disabled = Boolean(clicks);
  if (clicks && editor.tool === "select") editor.choose("brush");
  if (!settled || current?.awaitsProposal) setTimeout(() => watchAids().catch(() => {}), 300);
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

function showLists() {
  showQueue(queue, [...drafts.values()], listing());
}

function origin() {
  if (current.pending) return "selecting…";
  if (editor.tool === "outline" && editor.isDrawing) return "click the first corner to close it";
  if (isEdited()) return current.saved ? "changed, and not accepted yet" : "not accepted yet";
  if (current.saved) return "saved";
  if (current.awaitsProposal) return "looking for a proposal…";
  return current.isProposal ? "proposed: correct it, or accept" : "";
}

function showState() {
  const own = queue.classes.find(({ label }) => label === current?.label);
  const marksArtefact = current?.artefact ?? artefacts;
  ui.what.textContent = marksArtefact ? "the shortcut in" : "the evidence for";
  ui.label.textContent = current?.label ?? "…";
  ui.name.textContent = current?.image ?? "";
  ui.origin.textContent = current ? origin() : "";
  ui.guide.className = marksArtefact ? "artefact" : "object";
  ui.table.classList.toggle("waits", Boolean(current?.pending));
  for (const one of buttons.filter(({ dataset }) => dataset.tool)) {
    one.ariaPressed = one.dataset.tool === editor.tool;
  }
  const isUnseen = current?.isProposal && !current.seen && !isEdited();
  button.accept.disabled = !current?.start || isUnseen || current.pending > 0;
  button.skip.disabled = button.clear.disabled = !current;
  button.previous.disabled = !visited.length;
  button.undo.disabled = !current || !(mask.canUndo || editor.isDrawing);
  button.redo.disabled = !current || !mask.canRedo;
  button.remove.disabled = !current?.saved;
  button.showMask.ariaPressed = !ui.mask.hidden;
  button.showHeatmap.ariaPressed = !ui.heat.hidden;
  button.showHeatmap.disabled = ui.model.hidden;
  button.artefacts.ariaPressed = artefacts;
  button.noEvidence.hidden = marksArtefact || !own?.open;
  button.noEvidence.ariaPressed = own?.clear ?? false;
}

const edit = (change) => () => canDraw() && !current.pending && change();
bindKeys(editor, () => alone(openFound), {
  // The second half of a double click would fall on the next image.
  accept: (event) => event.detail < 2 && alone(accept),
  skip: (event) => event.detail < 2 && alone(skip),
  previous: () => alone(() => open(visited.pop(), { remember: false })),
  remove: () => alone(remove),
  noEvidence: () => alone(noEvidence),
  artefacts: () => alone(switchMode),
  unsure: () => showUnsure().catch(showFault),
  finish: () => alone(finish),
  undo: edit(() => editor.undo()),
  redo: edit(() => mask.redo()),
  clear: edit(() => mask.clear()),
  thinner: () => editor.widenBy(1 / 1.4),
  thicker: () => editor.widenBy(1.4),
  zoomIn: () => editor.view.zoomBy(1.5),
  zoomOut: () => editor.view.zoomBy(1 / 1.5),
  showMask: () => toggle(ui.mask),
  showHeatmap: () => toggle(ui.heat),
});
addEventListener("beforeunload", (event) => (drafts.size || isEdited()) && event.preventDefault());
ui.find.oninput = () => search().catch(showFault);

document.body.ariaBusy = "false";
await alone(() => refresh().then(() => open(queue.waiting[0])));
watchAids().catch(showFault);
if (location.hash === "#unsure") button.unsure.click();
