// Creates elements. A string only ever becomes a text node or an attribute's value.

/**
 * `tags.div({ class: "card", onclick }, ...children)` creates an element; the attributes are
 * optional. An attribute that is `null`, `undefined` or `false` is omitted.
 */
export const tags = createTagFactory("http://www.w3.org/1999/xhtml");
export const svgTags = createTagFactory("http://www.w3.org/2000/svg");

/** These are set as properties, since the attributes give only a control's initial state. */
export const CONTROL_PROPERTIES = ["value", "checked"];

function createTagFactory(namespace) {
  return new Proxy({}, { get: (_, tag) => (...content) => createElement(namespace, tag, content) });
}

function createElement(namespace, tag, content) {
  const element = document.createElementNS(namespace, tag);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  element.append(...createNodes(content));
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    const isProperty = name.startsWith("on") || (isControl(element) && CONTROL_PROPERTIES.includes(name));
    if (isProperty) element[name] = value;
    else element.setAttribute(name, value);
  }
  return element;
}

const isAbsent = (value) => value === null || value === undefined || value === false;

export const isControl = (element) => element.matches("input, select");

/** An absent child becomes an empty text node, so that its siblings keep their indices. */
export const createNodes = (children) =>
  children.flat(Infinity).map((child) => (child instanceof Node ? child : new Text(isAbsent(child) ? "" : child)));
