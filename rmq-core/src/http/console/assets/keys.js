// The keys of ordered listeners that a failing message holds up, and parking that message.

import { post } from './api.js';
import { button, byId, confirm, h, patch, pill, visible } from './dom.js';
import { counted } from './format.js';

/** @import {Blocked, Listener, Overview} from './api.js' */

/** @param {Listener} listener @param {Blocked} blocked */
function row({ id }, { number, key, message_id, attempts, held, error, behind }) {
  const value = JSON.stringify({ id, number, key, error });
  return h('tr', { 'data-key': `${id} ${number}` },
    h('th', { scope: 'row' }, key === '' ? 'the whole queue' : key, ' ',
      held ? pill('bad', 'held') : pill('warn', 'retrying')),
    h('td', { class: 'dim' }, id, message_id && `, message ${message_id}`),
    h('td', { 'data-label': 'Attempts' }, `${attempts}`),
    h('td', { 'data-label': 'Waiting behind' }, `${behind}`),
    h('td', {}, h('code', {}, error), ' ',
      button('park', value, { class: 'small', 'aria-label': `Park the message of ${key}` }, 'Park')));
}

/** @param {Overview} overview */
export function drawKeys({ lanes }) {
  const listeners = lanes.flatMap(({ listener }) => listener ?? []);
  const total = listeners.reduce((sum, listener) => sum + listener.blocked_keys, 0);
  const rows = listeners.flatMap((listener) => listener.blocked.map((each) => row(listener, each)));
  const headings = ['Key', 'Listener', 'Attempts', 'Behind it', 'Last error'];
  byId('key-card').hidden = total === 0;
  patch(byId('key-count'), counted(total, 'key'), rows.length < total && `; the oldest ${rows.length} are shown`);
  patch(byId('keys'), h('table', {},
    h('thead', {}, h('tr', {}, ...headings.map((text) => h('th', { scope: 'col' }, text)))),
    h('tbody', {}, ...rows)));
}

/** @param {string} value */
export async function park(value) {
  const { id, number, key, error } = JSON.parse(value);
  const title = `Park the message that holds up ${key === '' ? 'the queue' : visible(key)}?`;
  const text = 'It goes to the dead queue, and those behind it are handled without it.';
  if (await confirm('Park', title, text, error)) await post('park', { id, number });
}
