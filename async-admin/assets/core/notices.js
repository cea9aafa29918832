// Shows the result of a change.

import { tags } from "./dom.js";

const MAX_NOTICES = 3;
const DURATIONS_MS = { success: 4000, failure: 20_000 };

const container = document.getElementById("notices");

export function showNotice(text, kind) {
  const notice = tags.p({ class: kind }, text);
  container.append(notice);
  if (container.children.length > MAX_NOTICES) container.firstChild.remove();
  // This moves it above any dialog that has opened since.
  container.togglePopover(false);
  container.togglePopover(true);
  setTimeout(() => notice.remove(), DURATIONS_MS[kind]);
}
