// A modal form that makes one change. Each opening creates its own element, so a late response
// cannot reach another dialog.

import { runWhileBusy, sendChange } from "../core/actions.js";
import { tags } from "../core/dom.js";
import { capitalize } from "../core/format.js";

const { button, dialog, footer, form, h2, p, span } = tags;

/**
 * `getChange` returns the `Change` to send, or undefined if there is none.
 *
 * `preview` is optional: `{ fetchData, render, element }`. After every edit, `element` shows what
 * `render` returns for the response, or the error.
 */
export function openDialog({ action, target, content, isDestructive, getChange, onSuccess, preview }) {
  const errorMessage = p({ class: "error", role: "alert" });
  const submitButton = button({ class: isDestructive ? "primary destructive" : "primary" }, action);
  const closeButton = button({ type: "button", autofocus: isDestructive, onclick: () => root.close() }, "Close");
  const formElement = form(h2(`${action} `, span(target)), content, errorMessage, footer(closeButton, submitButton));
  const root = dialog({ "aria-label": `${action} ${target}`, onclose: () => root.remove() }, formElement);
  let latestPreview;

  function markInvalidField(name) {
    for (const field of formElement.elements) field.ariaInvalid = name && field.name === name ? "true" : null;
  }

  function showError(error, outcome) {
    errorMessage.textContent = `${capitalize(error.message)}. ${outcome}`;
    markInvalidField(error.field);
    formElement.querySelector("[aria-invalid]")?.focus();
    return root.open;
  }

  async function updatePreview() {
    const request = (latestPreview = preview.fetchData());
    const { data, error } = await request.then((data) => ({ data }), (error) => ({ error }));
    if (request !== latestPreview) return;
    markInvalidField(error?.field);
    preview.element.replaceChildren(...(error ? [p({ class: "error" }, capitalize(error.message))] : preview.render(data)));
  }

  async function submitChange() {
    const change = getChange();
    const hasSucceeded = !change || (await sendChange(change, showError));
    if (change && hasSucceeded) onSuccess?.();
    return hasSucceeded;
  }

  formElement.addEventListener("input", () => {
    errorMessage.replaceChildren();
    if (preview) updatePreview();
  });
  formElement.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (await runWhileBusy(submitButton, submitChange)) root.close();
  });
  document.body.append(root);
  root.showModal();
  if (preview) updatePreview();
}

export function closeDialogs() {
  for (const element of document.querySelectorAll("dialog")) element.close();
}
