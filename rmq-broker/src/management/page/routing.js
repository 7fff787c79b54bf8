// The routing tester: the queues that a key and headers would reach, and a tree of the bindings
// on the way.

import { call } from './api.js';
import { conditions } from './bindings.js';
import { $, button, counted, dim, el, heading, notice, part, pill, row, show } from './dom.js';
import { offer, readPairs } from './forms.js';
import { publishable } from './messages.js';
import { address, exchangeSegment, link, place, store } from './store.js';

/** @typedef {import('./store.js').Item} Item */

const fields = $('route').elements;
let latestTest = 0;

/**
 * @param {string} name
 * @param {Map<string, Item>} unshown A message passes each exchange once, so each is drawn once.
 * @returns {Element}
 */
function branches(name, unshown) {
  const exchange = unshown.get(name);
  if (!exchange) return el('ul', { class: 'tree' }, el('li', {}, 'It has passed here already.'));
  unshown.delete(name);
  const byMatch = exchange.bindings.toSorted((/** @type {Item} */ a, /** @type {Item} */ b) => b.matches - a.matches);
  const items = byMatch.map((/** @type {Item} */ binding) => {
    const { matches, destination, destination_type: type } = binding;
    return el('li', { class: matches && 'taken' },
      row(...conditions(binding), dim(`→ ${type}`), link(type, destination), !matches && pill('plain', 'no match')),
      matches && type === 'exchange' && branches(destination, unshown));
  });
  if (exchange.alternate !== null) {
    items.push(el('li', { class: 'taken' },
      row(pill('warn', 'nothing matched'), dim('→ alternate exchange'), link('exchange', exchange.alternate)),
      branches(exchange.alternate, unshown)));
  }
  const nothing = name ? 'Nothing is bound to it.' : 'No queue has the key as its name.';
  return el('ul', { class: 'tree' }, ...items, items.length === 0 && el('li', {}, nothing));
}

/** @returns {Promise<Element[]>} */
async function test() {
  const [exchange, key, headers] = [fields.exchange.value, fields.key.value, fields.headers.value];
  const body = { routing_key: key, properties: { headers: readPairs(headers) } };
  const { queues, exchanges } = await call('POST', ['exchanges', store.vhost, exchangeSegment(exchange), 'route'], body);
  const reached = queues.map((/** @type {string} */ name) => el('span', { class: 'pill good' }, link('queue', name)));
  return [
    part(
      heading(
        el('h2', {}, queues.length ? `It reaches ${counted(queues.length, 'queue')}` : 'It reaches no queue'),
        button('Publish it', 'new-message', { exchange, key, headers })),
      queues.length ? row(...reached) : dim('It would be dropped, or returned to a publisher that set mandatory.')),
    part(el('div', {},
      row(link('exchange', exchange), pill('info', exchanges[0].type)),
      branches(exchange, new Map(exchanges.map((/** @type {Item} */ step) => [step.name, step]))))),
  ];
}

/** @returns {Promise<void>} */
export async function render() {
  offer(fields.exchange, publishable(), place().name);
  const turn = ++latestTest;
  const result = await test().catch((error) => [part(notice('bad', error.message))]);
  if (turn === latestTest) show($('route-result'), ...result);
}

$('route').addEventListener('submit', (/** @type {Event} */ event) => event.preventDefault());
$('route').addEventListener('input', () => {
  history.replaceState(null, '', address('routing', fields.exchange.value));
  render();
});
