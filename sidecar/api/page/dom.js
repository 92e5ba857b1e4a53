// Builds and updates elements. Whatever a peer said enters as a text node, never as markup.

export const $ = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS($("arrivals").namespaceURI, tag), attributes, children);

// Changes only what differs, so that focus stays, and so does a name being selected for copying.
export function show(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (typeof child === "string") child = new Text(child);
    if (!old) parent.append(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) show(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

export const say = (id, text) => show($(id), [text]);
