// Appends each test's result to the file named by AGORA_REPORT, for Mocha, Jest and Node's runner.
'use strict';

const fs = require('fs');
const path = require('path');

const report = process.env.AGORA_REPORT;
const seen = new Map();

function write(line) {
  fs.appendFileSync(report, JSON.stringify(line) + '\n');
}

function relative(file) {
  return path.relative(process.cwd(), String(file || '').replace(/^file:\/\//, ''));
}

// Titles may repeat, so each repeat gets a number.
function name(file, title) {
  const id = title ? `${relative(file)}::${title}` : relative(file);
  seen.set(id, (seen.get(id) || 0) + 1);
  return seen.get(id) > 1 ? `${id} #${seen.get(id)}` : id;
}

function explain(id, error) {
  const lines = String((error && error.stack) || error).split('\n');
  const own = lines.filter((line) => !/^\s+at .*(node:|node_modules)/.test(line));
  return `FAIL ${id}\n${own.join('\n')}\n`;
}

exports.mocha = function (runner) {
  const ids = new Map();
  const record = (status) => (test, error) => {
    if (!ids.has(test)) ids.set(test, name(test.file, test.fullTitle()));
    write({ test: ids.get(test), status });
    if (error) process.stdout.write(explain(ids.get(test), error));
  };
  runner.on('test', record('failed'));
  runner.on('pass', record('passed'));
  runner.on('fail', record('failed'));
  runner.on('pending', record('skipped'));
};

exports.jest = class {
  onTestResult(_, file) {
    if (file.testExecError) write({ unloadable: relative(file.testFilePath) });
    for (const { fullName, status } of file.testResults) {
      const known = status === 'passed' || status === 'failed';
      write({ test: name(file.testFilePath, fullName), status: known ? status : 'skipped' });
    }
    if (file.failureMessage) process.stdout.write(file.failureMessage + '\n');
  }
};

exports.node = async function* (events) {
  const titles = [];
  for await (const { type, data } of events) {
    if (type === 'test:start') {
      titles.splice(data.nesting, titles.length, data.name);
    } else if (type === 'test:stdout' || type === 'test:stderr') {
      yield data.message;
    } else if (type === 'test:pass' || type === 'test:fail') {
      // A script that declares no test is one test, named by its file.
      const isFile = !data.file || path.resolve(data.name) === path.resolve(relative(data.file));
      const title = [...titles.slice(0, data.nesting), data.name].join(' ');
      const id = isFile ? name(data.name) : name(data.file, title);
      const ended = type === 'test:pass' ? 'passed' : 'failed';
      write({ test: id, status: data.skip || data.todo ? 'skipped' : ended });
      if (ended === 'failed') yield explain(id, data.details.error.cause || data.details.error);
    }
  }
};
