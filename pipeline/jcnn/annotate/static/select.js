// Click to select. Clicks in a row refine one selection, which is laid over what was there before.

import { picture } from "./api.js";

/** Return the mask's next state. With `replaces`, a first selection takes the place of all. */
export async function select(task, mask, { point, box, erases }, replaces) {
  const { width, height } = mask.canvas;
  const before = mask.state;
  const goesOn = point && before.selection && (erases !== before.selection.erases
    || !isApart(point, before, width, height));
  const selection = goesOn ? before.selection : {
    under: replaces && !erases ? mask.pixelsOf(null) : before.pixels,
    erases,
    points: [],
    box: box && [Math.min, Math.max].flatMap((end) => [
      end(box[0].x, box[2].x) / width, end(box[0].y, box[2].y) / height,
    ]),
  };
  const added = point ? [[point.x / width, point.y / height, erases === selection.erases]] : [];
  const points = [...selection.points, ...added];
  const body = JSON.stringify({ points, box: selection.box });
  const chosen = mask.pixelsOf(await picture(`/tasks/${task.id}/select`, { method: "POST", body }));
  const pixels = selection.under.map((was, i) => (chosen[i] ? !selection.erases : was));
  return { pixels, selection: { ...selection, points, chosen } };
}

/** A click well away from the selection means another object, and not more of this one. */
function isApart({ x, y }, { selection }, width, height) {
  const reach = Math.max(width, height) / 8;
  return !selection.chosen.some((on, i) => on && Math.hypot(i % width - x, i / width - y) < reach);
}
