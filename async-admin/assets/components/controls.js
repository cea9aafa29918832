// Buttons that make changes, and filters that change the URL.

import { runWhileBusy, sendChange } from "../core/actions.js";
import { tags } from "../core/dom.js";
import { markRowChanged } from "../core/patch.js";
import { changeQuery, getRoute } from "../core/router.js";
import { canChange } from "../core/session.js";
import { openDialog } from "./dialog.js";
import { renderIcon } from "./layout.js";

const { button, div, fieldset, input, kbd, label, option, p, select } = tags;

/** Renders nothing for a read-only operator. `onActivate` receives the button. */
export function renderButton({ action, target, icon }, onActivate) {
  const attributes = {
    class: icon && "icon",
    title: icon && action,
    "aria-label": `${action}: ${target}`,
    onclick: ({ currentTarget }) => onActivate(currentTarget),
  };
  return canChange() ? button(attributes, icon ? renderIcon(icon) : action) : null;
}

/** A button that posts to `path`. With a `warning`, it first asks for confirmation. */
export function renderAction({ action, target, icon, path, query, verb, warning }) {
  const change = { path, query, description: `${action}: ${target}`, success: `${verb} ${target}` };
  return renderButton({ action, target, icon }, (control) => {
    const onSuccess = () => markRowChanged(control);
    if (warning) openDialog({ action, target, content: p(warning), isDestructive: true, getChange: () => change, onSuccess });
    else runWhileBusy(control, async () => (await sendChange(change)) && onSuccess());
  });
}

export const renderPauseAction = (isPaused, prefix, { hasIcon, ...options }) =>
  renderAction({
    ...options,
    ...(isPaused
      ? { action: "Resume", verb: "Resumed", icon: hasIcon && "resume", path: `${prefix}/resume` }
      : { action: "Pause", verb: "Paused", icon: hasIcon && "pause", path: `${prefix}/pause` }),
  });

const getParameter = (name) => getRoute().query[name] ?? "";

/** `choices` are pairs of a value and its label. */
export function renderSegments(name, title, choices) {
  const renderChoice = ([value, ...content]) => {
    const onchange = () => changeQuery({ [name]: value });
    return label(input({ type: "radio", name, value, checked: value === getParameter(name), autocomplete: "off", onchange }), content);
  };
  return fieldset({ class: "segments", "aria-label": title }, choices.map(renderChoice));
}

/** `choices` are pairs of a value and its label. The URL's value is added if it is not among them. */
export function renderSelect(name, title, choices) {
  const value = getParameter(name);
  const options = choices.some(([choice]) => choice === value) ? choices : [...choices, [value, value]];
  const onchange = ({ target }) => changeQuery({ [name]: target.value });
  return select(
    { class: "filter", "aria-label": title, autocomplete: "off", value, onchange },
    options.map(([choice, text]) => option({ value: choice, "data-key": choice }, text)),
  );
}

export function renderSearch(name, title, { hasShortcut = true } = {}) {
  const attributes = {
    type: "search",
    value: getParameter(name),
    placeholder: title,
    "aria-label": title,
    "aria-keyshortcuts": hasShortcut && "/",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 512,
    oninput: ({ target }) => changeQuery({ [name]: target.value }, { replace: true }),
  };
  return div({ class: "search" }, input(attributes), hasShortcut && kbd({ "aria-hidden": "true" }, "/"));
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[aria-keyshortcuts='/']");
  if (!search || event.key !== "/" || event.ctrlKey || event.metaKey) return;
  if (event.target.closest("dialog, input:not([type=radio])")) return;
  event.preventDefault();
  search.focus();
  search.select();
});
