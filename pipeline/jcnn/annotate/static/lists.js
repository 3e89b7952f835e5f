// What stands beside the picture: progress, classes, and lists of images.

import { create, ui } from "./api.js";

/** Fill a list with a button for each task. Thumbnails that have not changed are kept. */
export function showTasks(list, tasks, { current, onOpen, proposals = false }) {
  const known = new Map([...list.querySelectorAll("img")].map((img) => [img.name, img]));
  list.replaceChildren(...tasks.map((task) => {
    const src = `/tasks/${task.id}/preview?${task.version}${proposals ? `&proposal=${Date.now()}` : ""}`;
    return create(
      "button",
      {
        title: `${task.image} (${task.label})`,
        ariaCurrent: task.id === current?.id,
        onclick: () => onOpen(task),
      },
      known.get(src) ?? create("img", { name: src, alt: task.image, loading: "lazy", src }),
    );
  }));
}

export function showQueue(queue, drafts, options) {
  const lists = { waiting: queue.waiting, saved: queue.saved, drafts };
  for (const [name, tasks] of Object.entries(lists)) showTasks(ui[name], tasks, options);
  ui.unsaved.hidden = !drafts.length;
  ui["saved-count"].textContent = queue.counts.saved.toLocaleString();

  const { masks, goal, text } = queue.advice;
  Object.assign(ui.progress, { max: goal, value: masks });
  ui.tally.textContent = masks < goal ? `${masks} of about ${goal} masks` : `${masks} masks`;
  ui.advice.textContent = text;
  ui.classes.replaceChildren(...queue.classes.flatMap(({ label, masks, clear }) => [
    create("dt", { title: label }, label),
    create("dd", {}, clear ? "nothing to mark" : masks),
  ]));
}

export function showSearch({ found, reasons }, options) {
  ui.results.hidden = !ui.find.value.trim();
  showTasks(ui.found, found, options);
  const lines = found.length || reasons.length ? reasons : ["No image has this name."];
  ui.reasons.replaceChildren(...lines.map((line) => create("p", {}, line)));
}
