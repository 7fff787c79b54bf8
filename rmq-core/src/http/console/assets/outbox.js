// What has been committed and is not on the broker yet, and why some of it is held.

import { byId, h, patch, pill } from './dom.js';
import { counted, number } from './format.js';

/** @import {HeldMessage, Overview} from './api.js' */

/** @param {HeldMessage} held */
function line({ row, exchange, routing_key, error }) {
  return h('tr', {},
    h('th', { scope: 'row' }, exchange ? `${exchange} [${routing_key}]` : routing_key, ' ', pill('bad', 'held')),
    h('td', { 'data-label': 'Row' }, `${row}`),
    h('td', {}, h('code', {}, error)));
}

/** @param {Overview} overview */
export function drawOutbox({ outbox }) {
  byId('outbox-card').hidden = !outbox;
  if (!outbox) return;
  const { messages, held, age, oldest_held, down } = outbox;
  patch(byId('outbox-count'), `${counted(messages, 'message')} waiting`,
    messages > 0 && `, the oldest for ${number(Math.round(age))} s`,
    held > 0 && `; ${number(held)} held`,
    oldest_held.length < held && `, of which the oldest ${oldest_held.length} are shown`);
  const headings = ['Destination', 'Row', 'Last error'];
  patch(byId('outbox'),
    down && h('p', { class: 'notice bad' }, `Cannot reach the database: ${down}`),
    held > 0 && h('table', {},
      h('thead', {}, h('tr', {}, ...headings.map((text) => h('th', { scope: 'col' }, text)))),
      h('tbody', {}, ...oldest_held.map(line))));
}
