// Makes each gesture cause at most one change, to the row at which it was aimed.

import { postJson } from "./api.js";
import { showNotice } from "./notices.js";
import { hasRowJustMoved } from "./patch.js";
import { requestRefresh, requestRender } from "./session.js";

/** A control stays busy for at least this long, however fast the server is. */
const MIN_BUSY_MS = 400;

/**
 * @typedef {object} Change
 * @property {string} path The API's route, with `query` and `options` as `postJson` takes them.
 * @property {string} description What is requested, with its target: "Pause billing".
 * @property {string | function} success The notice, or a function of the response that returns it.
 */

/** Sends `change` and shows its notice. `showError` returns whether it has shown an error itself. */
export async function sendChange({ path, query, options, description, success }, showError) {
  try {
    const response = await postJson(path, query, options);
    showNotice(typeof success === "function" ? success(response) : success, "success");
    return true;
  } catch (error) {
    const outcome = error.mayHaveChanged ? "The change may have been made; check before you retry." : "Nothing was changed.";
    if (!showError?.(error, outcome)) showNotice(`${description}: ${error.message}. ${outcome}`, "failure");
    return false;
  } finally {
    requestRefresh();
  }
}

/** Returns the result of `task`, or undefined without running it if `control` is unavailable. */
export async function runWhileBusy(control, task) {
  if (control.ariaDisabled === "true") return undefined;
  // Unlike `disabled`, these keep the focus on the control.
  control.ariaBusy = control.ariaDisabled = "true";
  try {
    const [result] = await Promise.all([task(), new Promise((resolve) => setTimeout(resolve, MIN_BUSY_MS))]);
    return result;
  } finally {
    control.ariaBusy = control.ariaDisabled = null;
    requestRender();
  }
}

// The second click of a double click may land on whatever the first one has revealed.
function filterClick(event) {
  const control = event.target.closest("button, a[href]");
  if (!control) return;
  const isRepeat = event.detail > 1 && !control.matches("[data-repeatable]");
  const isMisaimed = event.detail === 1 && control.matches("button") && hasRowJustMoved(control);
  if (isMisaimed) showNotice("The list moved just before that click, so nothing was changed.", "failure");
  if (isMisaimed || isRepeat || control.ariaDisabled === "true") {
    event.preventDefault();
    event.stopPropagation();
  }
}

function filterKeyRepeat(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}

document.addEventListener("click", filterClick, { capture: true });
document.addEventListener("keydown", filterKeyRepeat, { capture: true });
