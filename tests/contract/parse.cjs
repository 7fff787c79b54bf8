// Gives the document on standard input to AsyncAPI's parser, and prints each error that it finds.

const { readFileSync } = require('node:fs');
const { Parser, DiagnosticSeverity } = require('@asyncapi/parser');

/** @returns {Promise<void>} */
async function main() {
  const { document, diagnostics } = await new Parser().parse(readFileSync(0, 'utf8'));
  for (const { severity, path, message } of diagnostics) {
    if (severity === DiagnosticSeverity.Error) console.log(`${path.join('/')}: ${message}`);
  }
  process.exitCode = document ? 0 : 1;
}

main();
