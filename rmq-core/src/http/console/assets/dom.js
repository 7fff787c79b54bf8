// Builds elements from data, and updates the page in place so that focus and selection survive.
// A string only ever becomes a text node.

/**
 * @typedef {Record<string, string | number | boolean | null | undefined>} Attributes
 * @typedef {Node | string | false | null | undefined} Child
 */

/** Control characters other than tab and line breaks, and the marks that reorder text. */
const INVISIBLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** @param {string} text @returns {string} */
export function visible(text) {
  return text.replace(INVISIBLE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** @param {Child[]} children @returns {Node[]} */
function nodes(children) {
  return children.flatMap((c) => (!c ? [] : typeof c === 'string' ? new Text(visible(c)) : c));
}

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? '' : `${value}`);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** @param {string} id @returns {HTMLElement} */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Node} node @returns {?string} */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute('data-key') : null;
}

/**
 * Makes the children of `parent` equal to these, changing as little as it can. An element with a
 * `data-key` never turns into another, so the focus stays with what it was on.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (keyOf(old) !== null && !keys.has(keyOf(old))) old.remove();
  wanted.forEach((next, index) => {
    let old = parent.childNodes[index];
    while (old && keyOf(old) === null && keyOf(next) !== null) {
      old.remove();
      old = parent.childNodes[index];
    }
    if (!old) parent.append(next);
    else if (keyOf(old) !== keyOf(next)) old.before(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof Element && next instanceof Element) update(old, next);
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Element} old @param {Element} next */
function update(old, next) {
  for (const name of old.getAttributeNames()) {
    // The reader, not the data, says whether a <details> is open, and how large a <textarea> is.
    if (!next.hasAttribute(name) && name !== 'open' && name !== 'style') old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, ...next.childNodes);
}

/**
 * A button that runs the action of this name with `value`.
 * @param {string} action @param {string} value @param {Attributes} attributes
 * @param {Child[]} children
 */
export function button(action, value, attributes, ...children) {
  return h('button', { 'data-action': action, 'data-value': value, ...attributes }, ...children);
}

/** @param {string} tone @param {string} text */
export function pill(tone, text) {
  return h('span', { class: `pill ${tone}` }, text);
}

/**
 * Asks before an action that `verb` names.
 * @param {string} verb @param {string} title @param {string} text @param {string} error
 * @returns {Promise<boolean>}
 */
export function confirm(verb, title, text, error) {
  const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));
  patch(byId('confirm-error'), error);
  byId('confirm-error').hidden = error === '';
  byId('confirm-title').textContent = title;
  byId('confirm-text').textContent = text;
  byId('confirm-yes').textContent = verb;
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true });
  });
}
