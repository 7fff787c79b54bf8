// The definitions section: export to a file, and import with a list of what was not honoured.

import { call, send } from './api.js';
import { $, notice, show } from './dom.js';
import { actions, onSubmit } from './forms.js';
import { store } from './store.js';

actions.export = async () => {
  // Parsing it would round large numbers.
  const json = await send('GET', ['definitions']);
  const href = URL.createObjectURL(new Blob([json], { type: 'application/json' }));
  Object.assign(document.createElement('a'), { href, download: 'definitions.json' }).click();
  URL.revokeObjectURL(href);
};

onSubmit('import', async ({ file: { files: [file] } }) => {
  show($('import-notes'));
  // The export of one virtual host names none, and belongs in the one that is shown.
  const isSingle = /"single_virtual_host"/.test(await file.text());
  const path = isSingle ? ['definitions', store.vhost] : ['definitions'];
  const { not_honoured: notes } = await call('POST', path, file, '?report=true');
  show($('import-notes'),
    notice('good', notes.length ? 'Imported, except for this:' : 'Imported.'),
    ...notes.map((/** @type {string} */ note) => notice('warn', note)));
});
