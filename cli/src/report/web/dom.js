// Makes elements. A string only ever becomes a text node or an attribute's value.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child !== null) node.append(child);
  return node;
}

/** An attribute that is a function listens for the event of its name. */
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function setChildren(node, children) {
  node.replaceChildren();
  fill(node, {}, children);
}

/** Gives a `select` its options, and tells `chosen` the index of the user's choice. */
function offer(select, labels, chosen) {
  setChildren(select, labels.map((label) => html("option", {}, label)));
  select.addEventListener("change", () => chosen(select.selectedIndex));
  (select.closest("label") ?? select).hidden = labels.length === 0;
}

/** Calls the function that `actions` has for a key, and leaves the browser its shortcuts. */
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}

const swatch = (colour) => html("span", { class: `swatch ${colour}` });

