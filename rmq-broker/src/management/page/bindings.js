// Bindings as the queue and exchange panels list them, and the dialog that makes one.

import { call } from './api.js';
import { button, dim, el, heading, part, row } from './dom.js';
import { actions, askFirst, offer, onSubmit, openDialog, readPairs } from './forms.js';
import { exchangesInOrder, inVhost, link, store } from './store.js';

/** @typedef {import('./store.js').Item} Item */

/** What a message must have to pass. @param {Item} binding @returns {string[]} */
function terms({ source, routing_key: key, arguments: table }) {
  const type = store.exchanges.find(({ name }) => name === source)?.type;
  const stated = Object.entries(table).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  const blank = type === 'fanout' || type === 'headers' ? 'everything' : 'empty key';
  const all = [key, ...stated].filter(Boolean);
  return all.length ? all : [blank];
}

/** @param {Item} binding @returns {Element[]} */
export const conditions = (binding) => terms(binding).map((text) => el('code', { class: 'key' }, text));

/**
 * @param {string} title @param {Item[]} bindings @param {string} whenEmpty
 * @param {{source?: string, destination?: string} | false} start The ends that a new one begins with.
 * @returns {Element}
 */
export function bindingList(title, bindings, whenEmpty, start) {
  const line = (/** @type {Item} */ binding) => heading(
    row(link('exchange', binding.source), ...conditions(binding), dim('→'), link(binding.destination_type, binding.destination)),
    binding.source !== '' && button('Unbind', 'unbind', binding, 'small quiet'));
  return part(
    heading(el('h3', {}, title), start && button('Bind', 'new-binding', start)),
    ...bindings.map(line),
    bindings.length === 0 && dim(whenEmpty));
}

actions['new-binding'] = ({ source, destination }) => {
  const fields = openDialog('bind');
  const exchanges = exchangesInOrder().map(({ name }) => name).filter(Boolean);
  const queues = new Set([...store.queues, store.queue].filter(Boolean).map(({ name }) => name));
  offer(fields.source, exchanges.map((name) => [name, name]), source);
  offer(fields.destination, [
    ...(queues.size ? [] : [['', 'Choose an exchange, or declare a queue first']]),
    ...[...queues].map((name) => [`q${name}`, `queue ${name}`]),
    ...exchanges.filter((name) => name !== source).map((name) => [`e${name}`, `exchange ${name}`]),
  ], destination);
};

onSubmit('bind', async ({ source, destination: { value: to }, key, arguments: table }) => {
  const body = { routing_key: key.value, arguments: readPairs(table.value) };
  await call('POST', ['bindings', store.vhost, 'e', source.value, to[0], to.slice(1)], body);
  actions.close(null);
});

actions.unbind = (binding) => {
  const { vhost, source, destination, destination_type: type, properties_key: key } = binding;
  askFirst('Unbind', `${destination} from ${source}${inVhost(vhost)}`,
    `Messages will no longer take the binding for ${terms(binding).join(', ')}. Other bindings stay.`,
    () => call('DELETE', ['bindings', vhost, 'e', source, type[0], destination, key]));
};
