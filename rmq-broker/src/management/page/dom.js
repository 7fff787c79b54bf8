// Makes elements, and the small pieces that all sections share. Strings become text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | boolean>} Attributes */

const SVG_TAGS = ['svg', 'polyline'];
/** Characters that would hide, or would reorder the text around them. */
const UNPRINTABLE = /(?![\t\n\r])[\p{Cc}\p{Bidi_Control}]/gu;
/** A list shows no more rows than this. */
export const MOST_ROWS = 300;

/** @param {string} id @returns {any} */
export const $ = (id) => document.getElementById(id);

/** @param {Child[]} children @returns {Node[]} */
function toNodes(children) {
  const spell = (/** @type {string} */ mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`;
  return children.filter(Boolean).map((child) =>
    child instanceof Node ? child : new Text(String(child).replace(UNPRINTABLE, spell)));
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children @returns {Element} */
export function el(tag, attributes, ...children) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * Gives `parent` these children. What has not changed stays in place, so a live update takes away
 * neither focus nor a selection.
 * @param {Node} parent @param {Child[]} children @returns {void}
 */
export function show(parent, ...children) {
  const [present, wanted] = [[...parent.childNodes], toNodes(children)];
  present.slice(wanted.length).forEach((node) => node.remove());
  for (const [index, node] of wanted.entries()) {
    const old = present[index];
    if (!old) parent.appendChild(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (!old.isEqualNode(node)) show(old, ...node.childNodes);
  }
}

/** @param {string} action @param {unknown} value @returns {Attributes} */
export const does = (action, value) => ({ 'data-action': action, 'data-value': JSON.stringify(value) });

/** @param {string} label @param {string} action @param {unknown} value @param {string} style @returns {Element} */
export const button = (label, action, value, style = 'small') =>
  el('button', { type: 'button', class: style, ...does(action, value) }, label);

/** @param {Child[]} children @returns {Element} */
export const row = (...children) => el('div', { class: 'row' }, ...children);

/** @param {string} text @returns {Element} */
export const dim = (text) => el('span', { class: 'dim' }, text);

/** @param {string} tone @param {string} text @returns {Element} */
export const pill = (tone, text) => el('span', { class: `pill ${tone}` }, text);

/** @param {string} tone @param {string} text @returns {Element} */
export const notice = (tone, text) => el('p', { class: `notice ${tone}` }, text);

/** @param {Child[]} children @returns {Element} */
export const heading = (...children) => el('div', { class: 'heading' }, ...children);

/** @param {Child[]} children @returns {Element} */
export const part = (...children) => el('div', { class: 'part' }, ...children);

/** @param {number} count @param {string} noun @returns {string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} value @param {string} style @returns {Element} */
export const numberCell = (value, style = '') =>
  el('td', { class: `number ${style} ${value ? '' : 'zero'}` }, value.toLocaleString());

/** Tables, such as those of `x-death`, are laid out like the one that they are in. @param {any} value @returns {Child[]} */
function described(value) {
  const isTable = (/** @type {any} */ item) => item?.constructor === Object && Object.keys(item).length > 0;
  if ([value].flat().some(isTable)) return [value].flat().map((item) => (isTable(item) ? pairs(item) : el('div', {}, ...described(item))));
  return [typeof value === 'string' && value ? value : JSON.stringify(value)];
}

/** @param {Record<string, unknown>} object @returns {Child} */
export function pairs(object) {
  const cells = Object.entries(object).flatMap(([name, value]) => [el('dt', {}, name), el('dd', {}, ...described(value))]);
  return cells.length > 0 && el('dl', { class: 'pairs' }, ...cells);
}

/**
 * @template T
 * @param {Record<string, string>} columns Titles, with the class of each.
 * @param {T[]} items @param {(item: T) => Element} toRow @param {string} whenEmpty
 * @param {number} count How many there are, if not all were fetched. @returns {Element}
 */
export function table(columns, items, toRow, whenEmpty, count = items.length) {
  if (items.length === 0) return el('p', { class: 'empty' }, whenEmpty);
  const titles = Object.entries(columns).map(([title, style]) => el('th', { class: style }, title));
  const more = count - MOST_ROWS;
  return el('div', {},
    el('table', {}, el('thead', {}, el('tr', {}, ...titles)), el('tbody', {}, ...items.slice(0, MOST_ROWS).map(toRow))),
    more > 0 && el('p', { class: 'empty' }, `and ${more.toLocaleString()} more`));
}

/** A small line of recent values, blank while they are all zero. @param {number[]} values @returns {Element} */
export function trend(values) {
  const top = Math.max(...values);
  const points = top > 0 ? values.map((value, index) => `${index},${1 - value / top}`) : [];
  const box = { viewBox: `0 0 ${Math.max(values.length - 1, 1)} 1`, preserveAspectRatio: 'none' };
  return el('svg', { class: 'trend', 'aria-hidden': 'true', ...box }, el('polyline', { points: points.join(' ') }));
}
