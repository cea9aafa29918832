// The dashboard's modules import in one direction.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

const ASSETS_URL = new URL("../../assets/", import.meta.url);

/** A module imports only from its own directory and earlier ones. */
const LAYERS = ["core", "components", "dialogs", "views", "main.js"];

const getLayer = (path) => LAYERS.indexOf(path.split("/")[0]);

function checkImports(path, importers) {
  assert.ok(!importers.includes(path), `import cycle: ${[...importers, path].join(" -> ")}`);
  const url = new URL(path, ASSETS_URL);
  for (const [, specifier] of readFileSync(url, "utf8").matchAll(/^import [^"]*"(.+)";$/gm)) {
    const imported = new URL(specifier, url).href.slice(ASSETS_URL.href.length);
    assert.ok(getLayer(imported) <= getLayer(path), `${path} imports ${imported}`);
    checkImports(imported, [...importers, path]);
  }
}

test("has no import cycle and no import from a later layer", () => checkImports("main.js", []));
