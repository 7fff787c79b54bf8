// One dead letter in full: whether it would decode now, its payload, headers and properties.

import { button, h, pill } from './dom.js';
import { counted } from './format.js';

/** @import {Open} from './view.js' */

const TOKENS = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const DEEPEST_INDENT = 20;
/** The broker's notes on waits and readings, which would bury the headers that matter. */
const BROKERS = /^x-(death$|first-death-|last-death-|delivery-count$|acquired-count$)/;

/**
 * Indents JSON token by token: parsing it would round long numbers and drop repeated keys.
 * @param {string} text
 * @returns {(Element | string)[]}
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return [text];
  }
  let depth = 0;
  /** @param {number} change */
  const lineBreak = (change) => `\n${'  '.repeat(Math.min((depth += change), DEEPEST_INDENT))}`;
  return [...(text.match(TOKENS) ?? [])].map((token, index, tokens) => {
    if (token === '{' || token === '[') return token + lineBreak(1);
    if (token === '}' || token === ']') return lineBreak(-1) + token;
    if (token === ',') return token + lineBreak(0);
    if (token === ':') return ': ';
    const kind = tokens[index + 1] === ':' ? 'key' : token.startsWith('"') ? 'string' : 'literal';
    return h('span', { class: kind }, token);
  });
}

/** @param {string} base64 @returns {string} */
function hex(base64) {
  return [...atob(base64)].map((c) => c.charCodeAt(0).toString(16).padStart(2, '0')).join(' ');
}

/** @param {[string, string | number][]} entries */
function list(entries) {
  return h('dl', {}, ...entries.flatMap(([name, value]) =>
    [h('dt', {}, name), h('dd', {}, `${value}`)]));
}

/** @type {Record<string, string>} */
const FATES = { replayed: 'replayed', discarded: 'discarded', gone: 'no longer in the queue' };

/** @param {Open} open @param {boolean} busy */
function buttons({ letter, edit }, busy) {
  if (edit) {
    return [
      button('cancelEdit', '', { 'data-key': 'cancel' }, 'Cancel'),
      button('replayEdit', '', { 'data-key': 'edited', class: 'primary', disabled: busy || edit.problem !== '' }, 'Replay as edited'),
    ];
  }
  const why = letter.binary ? 'It is not text' : letter.cut && 'It is too long to edit here; use rmq dead replay --from';
  return [
    button('discardLetter', '', { 'data-key': 'discard', disabled: busy }, 'Discard'),
    button('edit', '', { 'data-key': 'edit', disabled: why !== false, title: why }, 'Edit'),
    button('replayLetter', '', { 'data-key': 'replay', class: 'primary', disabled: busy }, 'Replay this one'),
  ];
}

/** @param {Open} open */
function verdict({ letter, edit, fate }) {
  if (fate) return pill('plain', FATES[fate]);
  if (edit?.problem === null) return pill('plain', 'checking…');
  return (edit ? edit.problem : letter.undecodable) ? pill('bad', 'does not decode') : pill('good', 'decodes now');
}

/** @param {Open} open @param {boolean} busy */
export function letterView(open, busy) {
  const { letter, edit, fate } = open;
  const { undecodable, exchange, routing_key: key, headers_left_out: leftOut } = letter;
  const about = [
    counted(letter.attempts, 'attempt'),
    key && `sent to ${exchange ? `${exchange} [${key}]` : key}`,
    letter.failed_at && `parked ${new Date(letter.failed_at).toLocaleString()}`,
  ];
  const size = [
    counted(letter.size, 'byte'),
    letter.binary && 'not text',
    letter.cut && 'only the start is shown',
  ];
  const headers = Object.entries(letter.headers);
  const brokers = headers.filter(([name]) => BROKERS.test(name));
  return h('article', { class: 'letter', 'data-key': letter.key },
    h('div', { class: 'line' },
      h('code', { class: 'name' }, letter.id ?? 'no message id'),
      verdict(open),
      !fate && h('div', { class: 'buttons' }, ...buttons(open, busy))),
    h('p', { class: 'dim' }, about.filter(Boolean).join(' · ')),
    letter.error && h('p', { class: 'notice bad' }, h('code', {}, letter.error)),
    undecodable !== null && !edit && !fate && h('p', { class: 'notice warn' }, 'A replay would be parked again',
      ...(undecodable === letter.error ? [', for the same reason.'] : [': ', h('code', {}, undecodable)])),
    h('div', { class: 'parts', 'data-key': 'parts' },
      h('div', {},
        h('h3', {}, 'Payload ', h('span', {}, size.filter(Boolean).join(', '))),
        edit
          ? h('textarea', { id: 'editor', class: 'payload', spellcheck: 'false', 'aria-label': 'Payload' })
          : h('pre', { class: 'payload', tabindex: 0 }, ...(letter.binary ? [hex(letter.body)] : indented(letter.body))),
        edit?.problem && h('p', { id: 'edit-problem', class: 'notice warn' }, h('code', {}, edit.problem)),
        h('h3', {}, 'Properties'),
        list(Object.entries(letter.properties))),
      h('div', {},
        h('h3', {}, 'Headers ', leftOut > 0 && h('span', {}, `${leftOut} more are not shown`)),
        list(headers.filter((header) => !brokers.includes(header))),
        brokers.length > 0 && h('details', {},
          h('summary', {}, `${brokers.length} more from the broker`), list(brokers)))));
}
