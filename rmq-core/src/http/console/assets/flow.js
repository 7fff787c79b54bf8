// The picture: exchanges, then a row for each queue with its listener, wait queues and dead queue.

import { post } from './api.js';
import { button, byId, confirm, h, patch, pill, svg, visible } from './dom.js';
import { number, rate } from './format.js';
import { failed, handled, rateOf } from './rates.js';

/** @import {Binding, Exchange, Lane, Listener, Overview} from './api.js' */

const HEADINGS = ['Exchanges', 'Queues', 'Listeners', 'Retry waits', 'Dead queues'];

/** @type {Record<string, [tone: string, word: string]>} */
const STATES = {
  consuming: ['good', 'consuming'],
  starting: ['info', 'starting'],
  probing: ['warn', 'breaker open'],
  recovering: ['bad', 'recovering'],
  stopping: ['warn', 'pausing'],
  stopped: ['warn', 'paused'],
};

/** @type {?Overview} */
let drawn = null;

/** @param {string} id */
export async function pause(id) {
  const isPrivate = drawn?.lanes.some(({ listener }) => listener?.id === id && listener.private);
  const text = 'Its queue is private, so the broker deletes it with the messages in it, and keeps none until you resume.';
  if (!isPrivate || await confirm('Pause and drop', `Pause ${visible(id)}?`, text, '')) await post('listener', { id, run: false });
}

/** @param {string} text */
function name(text) {
  return h('span', { class: 'name', title: text }, text);
}

/** @param {?number} depth */
function count(depth) {
  const title = depth === null ? 'The broker did not say' : 'Messages ready';
  return h('strong', { class: depth ? 'depth' : 'depth zero', title }, number(depth));
}

/** @param {Binding[]} bindings */
function routes(bindings) {
  return bindings.map(({ exchange, pattern }) =>
    h('span', { class: 'route', title: `${exchange} [${pattern}]` },
      h('span', { class: bindings.length > 1 ? '' : 'source' }, `${exchange} `),
      h('code', {}, pattern)));
}

/** @param {Exchange} exchange @param {number} index */
function exchangeNode(exchange, index) {
  const from = exchange.bindings.map(({ exchange, pattern }) =>
    h('span', { class: 'route' }, `from ${exchange} `, h('code', {}, pattern)));
  return h('div', { class: 'node exchange', id: `exchange-${index}` },
    name(exchange.name), exchange.kind && h('span', { class: 'route' }, exchange.kind), ...from);
}

/** @param {Listener} listener @param {number} row */
function listenerNode(listener, row) {
  const { id, wanted, running, concurrency } = listener;
  const [tone, word] = STATES[listener.status] ?? ['info', listener.status];
  const [verb, failures] = [wanted ? 'Pause' : 'Resume', rateOf(id, failed)];
  return h('div', { class: 'node listener', id: `listener-${row}` },
    h('div', { class: 'line' },
      name(id), pill(tone, word),
      button(verb.toLowerCase(), id, { class: 'small', 'aria-label': `${verb} ${id}` }, verb)),
    h('div', { class: 'figures' },
      h('span', {}, h('b', {}, rate(rateOf(id, handled))), '/s handled'),
      failures > 0 && h('span', { class: 'warn' }, h('b', {}, rate(failures)), '/s failed'),
      h('span', {}, h('b', {}, `${running}`), ` of ${concurrency} busy`),
      h('span', {}, 'prefetch ', h('b', {}, number(listener.prefetch)))),
    ...listener.stuck.map(({ message_id, ran }) =>
      h('span', { class: 'why warn' }, `stuck for ${ran} on ${message_id ?? 'a message with no id'}`)),
    listener.why && !drawn?.disconnected && h('span', { class: 'why bad' }, listener.why));
}

/** @param {Lane} lane @param {number} row */
function waitsNode({ waits, listener }, row) {
  if (waits.length === 0) {
    const here = listener?.in_place.join(', ');
    const text = here ? `in place: ${here}` : 'no retries';
    return h('div', { class: 'node absent', id: `waits-${row}` }, text);
  }
  return h('div', { class: 'node waits', id: `waits-${row}` }, ...waits.map((wait) =>
    h('span', { class: wait.depth ? 'wait warn' : 'wait', title: wait.name },
      count(wait.depth), h('span', { class: 'route' }, wait.delay))));
}

/** @param {Lane} lane @param {number} row */
function laneNode(lane, row) {
  const { listener, dead } = lane;
  const bound = lane.bindings.length ? routes(lane.bindings) : [h('span', { class: 'route' }, 'by name')];
  return h('div', { class: 'lane' },
    h('div', { class: 'node queue', id: `queue-${row}` },
      h('div', { class: 'stack' }, name(listener?.private ? 'private queue' : lane.queue), ...bound),
      count(lane.depth)),
    listener ? listenerNode(listener, row) : h('div', { class: 'node absent' }, 'no listener here'),
    listener && waitsNode(lane, row),
    dead && button('choose', lane.queue,
      { class: dead.depth ? 'node queue dead bad' : 'node queue dead', id: `dead-${row}` },
      name(dead.name), count(dead.depth)));
}

/** @param {string} from @param {string} to @param {string} look */
function wire(from, to, look) {
  const [frame, a, b] = ['picture', from, to].map((id) => byId(id).getBoundingClientRect());
  const [x1, y1] = [a.right - frame.left, a.top + a.height / 2 - frame.top];
  const [x2, y2] = [b.left - frame.left, b.top + b.height / 2 - frame.top];
  const middle = (x1 + x2) / 2;
  return svg('g', { class: look },
    svg('path', { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2 - 6} ${y2}` }),
    svg('polygon', { points: `${x2},${y2} ${x2 - 6},${y2 - 3.5} ${x2 - 6},${y2 + 3.5}` }));
}

/** @param {Overview} overview @param {Lane} lane @param {number} row */
function wires({ exchanges }, { bindings, listener, dead }, row) {
  const failing = listener && rateOf(listener.id, failed) > 0;
  const moving = failing || (listener && rateOf(listener.id, handled) > 0) ? 'moving good' : '';
  const sources = new Set(bindings.map((b) => exchanges.findIndex((x) => x.name === b.exchange)));
  return [
    ...[...sources].map((source) => wire(`exchange-${source}`, `queue-${row}`, moving)),
    listener && wire(`queue-${row}`, `listener-${row}`, moving),
    listener && wire(`listener-${row}`, `waits-${row}`, failing ? 'moving warn' : ''),
    dead && wire(`waits-${row}`, `dead-${row}`, dead.depth ? 'bad' : ''),
  ];
}

/** @param {Overview} overview */
export function drawFlow(overview) {
  const { lanes } = (drawn = overview);
  // In the order of the rows that they feed, so that few wires cross.
  /** @param {Exchange} exchange */
  const firstRow = ({ name }) => lanes.findIndex((l) => l.bindings.some((b) => b.exchange === name));
  const exchanges = overview.exchanges.toSorted((a, b) => firstRow(a) - firstRow(b));
  if (lanes.length + exchanges.length === 0) {
    patch(byId('flow'), h('p', { class: 'empty' }, 'This application has no listener and no queue.'));
  } else {
    const columns = exchanges.length ? HEADINGS : HEADINGS.slice(1);
    patch(byId('flow'), h('div', { class: exchanges.length ? 'columns routed' : 'columns' },
      ...columns.map((heading) => h('h3', {}, heading)),
      exchanges.length > 0 && h('div', { class: 'exchanges' }, ...exchanges.map(exchangeNode)),
      h('div', { class: 'lanes' }, ...lanes.map(laneNode))));
  }
  patch(byId('wires'), ...lanes.flatMap((lane, row) => wires({ ...overview, exchanges }, lane, row)));
}
