// The definitions section: export to a file, and import with an account of what was done.

import { call, send } from './api.js';
import { $, counted, notice, show } from './dom.js';
import { actions, askFirst, onSubmit, toast } from './forms.js';
import { store } from './store.js';

actions.export = async () => {
  // Parsing it would round large numbers.
  const json = await send('GET', ['definitions']);
  const href = URL.createObjectURL(new Blob([json], { type: 'application/json' }));
  Object.assign(document.createElement('a'), { href, download: 'definitions.json' }).click();
  URL.revokeObjectURL(href);
};

const SECTIONS = ['vhosts', 'users', 'exchanges', 'queues', 'bindings'];

/** @param {File} file @returns {Promise<Record<string, any>>} */
async function read(file) {
  const text = await file.text();
  let definitions;
  try {
    definitions = JSON.parse(text);
  } catch (error) {
    // The browser's own words may quote the file, which may hold a password.
    const place = error.message.match(/line \d+ column \d+/);
    throw new Error(text.trim() ? `${file.name} is not JSON${place ? `: see ${place[0]}` : ''}. Nothing was imported.` : `${file.name} is empty.`);
  }
  if (!SECTIONS.some((section) => definitions?.[section]?.length > 0)) {
    throw new Error(`${file.name} has no ${SECTIONS.join(', ')} in it, so nothing was imported.`);
  }
  return definitions;
}

/** @param {string[]} path @param {File} file @returns {Promise<void>} */
async function apply(path, file) {
  const report = await call('POST', path, file, '?report=true');
  const parts = Object.entries(report.applied).map(([vhost, counts]) => {
    const things = Object.entries(counts).map(([noun, count]) => counted(count, noun)).join(', ');
    return things ? `${things} in ${vhost}` : `the virtual host ${vhost}`;
  });
  if (report.new_users.length) parts.push(`new users: ${report.new_users.join(', ')}`);
  if (report.replaced_users.length) parts.push(`new passwords and tags for ${report.replaced_users.join(', ')}`);
  const summary = parts.length ? `Imported ${parts.join('; ')}.` : 'Nothing was imported.';
  show($('import-notes'),
    notice(parts.length ? 'good' : 'warn', summary + (report.not_honoured.length ? ' Left out:' : '')),
    ...report.not_honoured.map((/** @type {string} */ note) => notice('warn', note)));
  // A new password ends this login, and the notes go out of sight.
  if (report.replaced_users.length) toast('good', summary);
}

onSubmit('import', async ({ file: { files: [file] } }) => {
  show($('import-notes'));
  const definitions = await read(file);
  // The export of one virtual host names none, and belongs in the one that is shown.
  const isSingle = !definitions.vhosts && !definitions.users && SECTIONS.every((section) => ![definitions[section]].flat().some((entry) => entry?.vhost));
  const path = isSingle ? ['definitions', store.vhost] : ['definitions'];
  const known = (await call('GET', ['users'])).map(({ name }) => name);
  const replaced = known.filter((name) => [definitions.users].flat().some((user) => user?.name === name));
  if (replaced.length === 0) return apply(path, file);
  askFirst('Import', file.name, `It replaces the password and tags of ${replaced.join(', ')}.`, () => apply(path, file));
});
