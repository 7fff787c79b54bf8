// The dead letters of one queue: when to read them, how much has been read, and replays.

import { get, post, Refusal } from './api.js';
import { button, byId, confirm, h, patch, visible } from './dom.js';
import { counted, number, secondsSince, when } from './format.js';
import { groupViews } from './groups.js';

/**
 * @import {Lane, Overview, Task} from './api.js'
 * @import {Opened} from './groups.js'
 * @typedef {{queue: string, reading: ?Task, replay: ?Task, shown: ?Task, opened: Opened,
 *   lettersOf: string, search: ?string}} View
 */

/** A queue up to this long may be read again unasked; a longer one costs the broker too much. */
const SHORT_QUEUE = 2000;
/**
 * Each reading counts as a delivery, and a broker policy may drop a letter after some of those.
 * A page that is left open must not use them up.
 */
const MOST_LOOKS = 4;
/** In seconds. */
const BETWEEN_READINGS = 2;
const REPLAY_SHOWN_FOR = 20;

const searchBox = /** @type {HTMLInputElement} */ (byId('search'));
const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));

/** @type {Lane[]} */
let lanes = [];
let view = viewOf('');
let chosenByHand = false;

/** @param {string} queue @returns {View} */
function viewOf(queue) {
  searchBox.value = '';
  const opened = { group: '', letters: [], letter: '' };
  return { queue, reading: null, replay: null, shown: null, opened, lettersOf: '', search: null };
}

/** @param {?Task} task @returns {boolean} */
function isRunning(task) {
  return task !== null && task.ended === null;
}

/** @returns {boolean} */
export function isBusy() {
  return isRunning(view.reading) || isRunning(view.replay);
}

/** @returns {?number} */
function depth() {
  return lanes.find((lane) => lane.queue === view.queue)?.dead?.depth ?? null;
}

/** @param {View} view @returns {boolean} */
function needsReading({ reading, replay }) {
  const now = depth();
  if (isBusy() || now === null || document.hidden) return false;
  if (!reading?.ended) return true;
  if (replay?.ended && replay.ended > reading.ended) return true;
  const isDue = secondsSince(reading.ended) > BETWEEN_READINGS;
  return isDue && now !== reading.progress.total && keepsUp(reading, now);
}

/** Whether a change of depth is read unasked. @param {Task} reading @param {number} now */
function keepsUp(reading, now) {
  return now === 0 || (now <= SHORT_QUEUE && reading.looks < MOST_LOOKS && !reading.error);
}

/** Asks the service for all that is needed to draw. @param {Overview} overview */
export async function syncDead(overview) {
  lanes = overview.lanes.filter((lane) => lane.dead);
  const isKnown = lanes.some((lane) => lane.queue === view.queue);
  if (!isKnown || (!chosenByHand && !depth() && !isBusy())) {
    const first = lanes.find((lane) => lane.dead?.depth) ?? (isKnown ? null : lanes[0]);
    if (first) view = viewOf(first.queue);
  }
  if (lanes.length === 0) return;
  // Another queue may be chosen while this waits.
  const v = view;
  const { queue, opened } = v;
  Object.assign(v, await get('dead', { queue }));
  if (v.search === null) searchBox.value = v.search = v.reading?.search ?? '';
  if (v === view && needsReading(v)) {
    await post('read', { queue, search: v.search }).catch(unlessConflict);
    Object.assign(v, await get('dead', { queue }));
  }
  // A short reading replaces the last only once it is whole, so that the list does not flicker.
  const isLong = (v.reading?.progress.total ?? 0) > SHORT_QUEUE;
  if (!v.shown || !isRunning(v.reading) || isLong) v.shown = v.reading;
  const group = v.shown?.groups.find(({ group }) => group === opened.group);
  const wanted = `${v.shown?.id} ${group?.group} ${group?.count}`;
  if (group && v.shown === v.reading && v.lettersOf !== wanted) {
    opened.letters = await get('letters', { queue, group: group.group });
    v.lettersOf = wanted;
  }
}

/** Another tab has just begun a replay. @param {unknown} error */
function unlessConflict(error) {
  if (!(error instanceof Refusal && error.status === 409)) throw error;
}

/** @param {string} text @param {Task} task */
function working(text, { progress: { read, total }, stopped }) {
  return h('div', { class: 'status' },
    h('span', {}, stopped ? 'Stopping, and putting the letters back…' : text),
    h('progress', { max: total || 1, value: total > 0 && read }),
    button('stop', '', { class: 'small', disabled: stopped }, 'Stop'));
}

/** @param {Task} replay */
function replayed({ progress: { done }, error, stopped }) {
  const what = `Replayed ${counted(done, 'letter')} to ${view.queue}`;
  if (error) return h('p', { class: 'notice bad' }, `${what}, then stopped: ${error}. The rest are still here.`);
  if (done > 0) return h('p', { class: 'notice good' }, `${what}.`);
  return h('p', { class: 'notice warn' }, `Nothing was replayed${stopped ? '' : ': it is no longer there'}.`);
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
    (reading.groups.length > 1) && button('replayAll', '', { class: 'small' }, `Replay all ${number(done)}`));
}

export function drawDead() {
  const { shown, replay } = view;
  byId('dead').hidden = lanes.length === 0;
  const tabs = lanes.filter((lane) => lane.dead?.depth || lane.queue === view.queue);
  patch(byId('dead-queues'), ...tabs.map(({ queue, dead }) =>
    button('choose', queue, { class: 'tab', 'aria-pressed': `${queue === view.queue}` },
      h('span', { class: 'name' }, queue), h('b', {}, number(dead?.depth ?? null)))));
  const isRecent = replay?.ended && secondsSince(replay.ended) < REPLAY_SHOWN_FOR;
  patch(byId('dead-status'),
    replay && isRunning(replay)
      ? working(`Replayed ${counted(replay.progress.done, 'letter')}…`, replay)
      : shown && readingStatus(shown),
    isRecent && replayed(replay),
    shown?.error && h('p', { class: 'notice bad' }, `The reading stopped: ${shown.error}`));
  if (shown?.groups.length) {
    patch(byId('groups'), ...groupViews(shown, view.opened, isRunning(replay)));
  } else {
    patch(byId('groups'), h('p', { class: 'empty' }, whyEmpty()));
  }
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
  const limit = (group ? chosen?.count : shown?.progress.done) ?? 0;
  const text = `Each goes back to ${visible(queue)} with a fresh set of attempts, and is handled again.`;
  if (await confirm('Replay', `Replay ${counted(limit, 'letter')}?`, text, chosen?.error ?? '')) {
    await post('replay', { queue, search: shown?.search, group, limit });
  }
}

/** @type {Record<string, (value: string) => unknown>} */
export const deadActions = {
  choose(queue) {
    chosenByHand = true;
    if (queue !== view.queue) view = viewOf(queue);
    byId('dead').scrollIntoView({ block: 'nearest' });
  },
  openGroup(group) {
    view.opened = { group: group === view.opened.group ? '' : group, letters: [], letter: '' };
    view.lettersOf = '';
  },
  openLetter: (key) => (view.opened.letter = key),
  read: () => post('read', { queue: view.queue, search: (view.search = searchBox.value.trim()) }),
  stop: () => post('stop', { queue: view.queue }),
  replayLetter: (letter) => post('replay', { queue: view.queue, letter, limit: 1 }),
  replayGroup: (group) => replayMany(group),
  replayAll: () => replayMany(),
  answer: (answer) => dialog.close(answer),
};
