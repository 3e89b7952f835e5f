// Buttons and their keys. Every button names its own keys in index.html.

import { create, ui } from "./api.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const buttons = [...document.querySelectorAll("[data-command], [data-tool]")];
export const button = Object.fromEntries(buttons.map((b) => [b.dataset.command ?? b.dataset.tool, b]));

export function bindKeys(editor, openFound, commands) {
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
  addEventListener("keydown", (event) => press(event, editor, openFound));
  addEventListener("keyup", ({ key }) => key === " " && editor.penUp());
}

function press(event, editor, openFound) {
  const { key, target } = event;
  if (document.querySelector("dialog[open], body.over")) return;
  if (target === ui.find) {
    if (key === "Enter") openFound();
    if (key === "Escape") ui.find.blur();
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
    editor.penDown(event.shiftKey);
  } else if (key === "/") {
    ui.find.select();
  } else if (!found || found.hidden) {
    return;
  } else if (!event.repeat || found.closest("nav")) { // A held key must not accept unseen masks.
    found.click();
  }
  event.preventDefault();
}
