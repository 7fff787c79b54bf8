// The panel of dead letters: how much has been read, and what a click does.

import { post } from './api.js';
import { button, byId, confirm, h, patch, visible } from './dom.js';
import { beginEdit, editor } from './editor.js';
import { counted, number, secondsSince, when } from './format.js';
import { groupViews } from './groups.js';
import { act, choose, depth, isRunning, keepsUp, lanes, read, searchBox, view } from './view.js';

/**
 * @import {Task} from './api.js'
 * @import {Action} from './view.js'
 */

/** In seconds. */
const OUTCOME_SHOWN_FOR = 20;

const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));

/** @param {string} text @param {Task} task */
function working(text, { id, progress: { read, total }, stopped }) {
  return h('div', { class: 'status', 'data-key': id },
    h('span', {}, stopped ? 'Stopping, and putting the letters back…' : text),
    h('progress', { max: total || 1, value: total > 0 && read }),
    button('stop', id, { class: 'small', disabled: stopped }, 'Stop'));
}

/** @param {Action} action @returns {string} */
function progress({ verb, progress: { done } }) {
  return verb === 'replayed' ? `Replayed ${counted(done, 'letter')} to ${view.queue}` : `Discarded ${counted(done, 'letter')}`;
}

/** @param {Action} action */
function outcome(action) {
  const { progress: { done }, named, error, stopped } = action;
  if (error) return h('p', { class: 'notice bad' }, `${progress(action)}, then stopped: ${error}. The rest are still here.`);
  if (done === named || stopped) return h('p', { class: 'notice good' }, `${progress(action)}.`);
  return h('p', { class: 'notice warn' }, done > 0 && `${progress(action)}. `, `${counted(named - done, 'letter')} had already left the queue.`);
}

/** @param {Task} reading */
function readingStatus(reading) {
  const { read, total, done } = reading.progress;
  const share = `${number(read)} of ${counted(total, 'letter')}`;
  if (isRunning(reading)) return working(total ? `Read ${share}…` : 'Waiting for the queue…', reading);
  if (total === 0 && !depth() && !reading.error) return null;
  const now = depth() ?? total;
  return h('div', { class: 'status' },
    h('span', {},
      `Read ${share} `, when(reading.ended), '.',
      reading.search && ` ${number(done)} with “${reading.search}”.`,
      now !== total && !keepsUp(reading, now) && h('b', {}, ` The queue has ${number(now)} now.`)),
    button('read', '', { class: 'small' }, 'Read again'),
    reading.groups.length > 1 && button('replayAll', '', { class: 'small', disabled: isLocked() }, `Replay all ${number(done)}`));
}

/** No action starts from a list that is still growing, or beside another. @returns {boolean} */
function isLocked() {
  const { shown, action } = view;
  return !shown?.ended || isRunning(action);
}

export function drawDead() {
  const { shown, action, groups } = view;
  byId('dead').hidden = lanes.length === 0;
  const tabs = lanes.filter((lane) => lane.dead?.depth || lane.queue === view.queue);
  patch(byId('dead-queues'), ...tabs.map(({ queue, dead }) =>
    button('choose', queue, { class: 'tab', 'data-key': queue, 'aria-pressed': `${queue === view.queue}` },
      h('span', { class: 'name' }, queue), h('b', {}, number(dead?.depth ?? null)))));
  patch(byId('dead-status'),
    action && isRunning(action) ? working(`${progress(action)}…`, action) : shown && readingStatus(shown),
    action?.ended && secondsSince(action.ended) < OUTCOME_SHOWN_FOR && outcome(action),
    shown?.error && h('p', { class: 'notice bad' }, `The reading stopped: ${shown.error}`));
  patch(byId('groups'), ...(groups.length ? groupViews(view, isLocked()) : [h('p', { class: 'empty' }, whyEmpty())]));
}

/** @returns {string} */
function whyEmpty() {
  if (depth() === null) return 'The broker has not said what is in this queue.';
  if (depth() === 0) return 'Nothing is parked. A message that fails for good will rest here.';
  if (!view.shown?.ended) return 'Reading…';
  return view.shown.search ? 'No letter matches the search.' : 'No letter has been read yet.';
}

/** Replays a group, or else all that was read. @param {string} [group] */
async function replayMany(group) {
  const { queue, shown } = view;
  const chosen = shown?.groups.find((each) => each.group === group);
  const count = (group ? chosen?.count : shown?.progress.done) ?? 0;
  const text = `Each goes back to ${visible(queue)} with a fresh set of attempts, and is handled again.`;
  if (await confirm('Replay', `Replay ${counted(count, 'letter')}?`, text, chosen?.error ?? '')) {
    await act('replayed', count, { reading: shown?.id, group }, null);
  }
}

/** @param {string} verb @param {object} [more] */
function actOnLetter(verb, more) {
  return act(verb, 1, { letter: view.open?.letter.key, ...more }, view.open);
}

/** @type {Record<string, (value: string) => unknown>} */
export const deadActions = {
  choose(queue) {
    if (queue !== view.queue) choose(queue);
    byId('dead').scrollIntoView({ block: 'nearest' });
  },
  openGroup: (group) => Object.assign(view, { group: group === view.group ? '' : group, letters: [], lettersOf: '', open: null }),
  openLetter(key) {
    const letter = view.letters.find((each) => each.key === key);
    if (letter && (view.open?.letter.key !== key || view.open.fate)) view.open = { letter, fate: '', edit: null };
  },
  read() {
    const search = searchBox.value.trim();
    if (search !== view.search) Object.assign(view, { search, groups: [], shown: null, group: '', open: null });
    return read();
  },
  stop: (id) => post('stop', { queue: view.queue, id }),
  replayLetter: () => actOnLetter('replayed'),
  edit: () => beginEdit(drawDead),
  cancelEdit: () => view.open && (view.open.edit = null),
  replayEdit: () => actOnLetter('replayed', { payload: editor().value }),
  async discardLetter() {
    const { id, error } = view.open?.letter ?? {};
    const title = `Discard ${id ? visible(id) : 'this letter'}?`;
    if (await confirm('Discard', title, 'It is deleted for good, and is never handled.', error ?? '')) await actOnLetter('discarded');
  },
  replayGroup: (group) => replayMany(group),
  replayAll: () => replayMany(),
  answer: (answer) => dialog.close(answer),
};
