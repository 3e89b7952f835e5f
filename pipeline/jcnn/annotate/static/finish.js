// The end of a session: train and go to the report, or only stop.

import { ask, call, create, ui } from "./api.js";

const POLL = 700; // Milliseconds.

/** Ask what to do. `unsaved` names the images whose edits are not accepted. */
export function offerToFinish(masks, unsaved, onLeave) {
  ui.summary.textContent = masks
    ? `${masks} ${masks === 1 ? "mask is" : "masks are"} saved in data/drawn.`
    : "No mask is saved.";
  ui.lost.textContent = unsaved.length
    ? `Your changes to ${unsaved.join(", ")} are not accepted, and will be lost.` : "";
  ui.train.hidden = !masks;
  ui.ending.returnValue = "";
  ui.ending.onclose = async () => {
    const choice = ui.ending.returnValue;
    if (choice !== "train" && choice !== "stop") return;
    onLeave();
    document.body.className = "over";
    await (choice === "train" ? train() : stop(masks)).catch((error) => say(error.message));
  };
  ui.ending.showModal();
}

async function stop(masks) {
  await call("/finish", { method: "POST" });
  if (masks) say("To train on your masks, run ", create("code", {}, "dvc repro"), ".");
  else say("No mask was saved. You can close this tab.");
}

async function train() {
  let run = await ask("/training", { method: "POST" });
  ui.stages.hidden = false;
  while (run.state === "running") {
    say(`Training: ${run.stages.at(-1) ?? "starting"}. The report opens here when it is done.`);
    Object.assign(ui.stages, { max: run.total, value: run.stages.length });
    ui.log.textContent = run.lines.join("\n");
    await new Promise((resume) => setTimeout(resume, POLL));
    run = await ask("/training");
  }
  if (run.state === "done") return location.assign("/report");
  ui.log.textContent = run.lines.join("\n");
  say("Training stopped. Your masks are saved. Correct this, and then reload the page.");
}

function say(...parts) {
  ui.outcome.replaceChildren(...parts);
}
