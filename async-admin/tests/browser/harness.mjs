// Starts the fixture and Chromium for one test file, and gives each test a page of its own.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const TIMEOUT_MS = 60_000;

const directory = mkdtempSync(join(tmpdir(), "springtide-browser-"));
const databaseUrl = process.env.FIXTURE_DATABASE_URL ?? `sqlite://${directory}/jobs.db`;

/** What the fixture has printed, and its `process`. */
export const fixture = {};

/** A second start uses the same port and database. */
export async function startFixture() {
  const port = fixture.address ? new URL(fixture.address).port : "0";
  const child = spawn(process.env.FIXTURE, [databaseUrl, port], { stdio: ["pipe", "pipe", "inherit"] });
  const { value: line } = await createInterface({ input: child.stdout })[Symbol.asyncIterator]().next();
  assert.ok(line, "the fixture exited during start-up");
  Object.assign(fixture, JSON.parse(line), { process: child });
}

export async function killFixture() {
  if (fixture.process.kill("SIGKILL")) await once(fixture.process, "exit");
}

await startFixture();
const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});

after(async () => {
  await Promise.all([browser.close(), killFixture()]);
  rmSync(directory, { recursive: true });
});

/** Calls the server directly, to prepare or check what the page does. */
export async function sendRequest(path, options) {
  const authorization = `Bearer ${Buffer.from(fixture.token).toString("latin1")}`;
  const response = await fetch(`${fixture.address}/${path}`, { headers: { authorization }, ...options });
  const text = await response.text();
  assert.ok(response.ok, `${path}: ${text}`);
  return text;
}

export const getJson = async (path, query) => JSON.parse(await sendRequest(`api/${path}?${new URLSearchParams(query)}`));

export const postJson = (path, query, body) =>
  sendRequest(`api/${path}?${new URLSearchParams(query)}`, { method: "POST", body: JSON.stringify(body) });

export const getJob = (name) => getJson("job", { name });
export const countCalls = async (filter) => (await getJson("cluster/calls/count", filter)).count;

/** See `create_items` in the fixture. */
export async function createItems(kind, key, count) {
  const result = await sendRequest(`fixture/${kind}/${encodeURIComponent(key)}/${count}`, { method: "POST" });
  if (kind === "dead") await waitUntil(async () => (await countCalls({ key, state: "ready,delayed,blocked,running" })) === 0);
  return result;
}

export async function waitUntil(condition) {
  const deadline = Date.now() + TIMEOUT_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `timed out waiting for ${condition}`);
    await sleep(50);
  }
}

/** Also fails on a script error, a violation of the content policy, or a request to another host. */
export function testPage(name, body, contextOptions) {
  test(name, async () => {
    const context = await browser.newContext({ timezoneId: "Europe/Berlin", viewport: { width: 1280, height: 900 }, ...contextOptions });
    const [page, errors] = [await context.newPage(), []];
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => {
      // The browser logs each error response and lost connection, and the tests cause some.
      const isExpected = /status of 40[0134] |net::ERR_/.test(message.text());
      if (message.type() === "error" && !isExpected) errors.push(message.text());
    });
    page.on("request", (request) => {
      if (![fixture.address, fixture.otherSite].includes(new URL(request.url()).origin)) errors.push(request.url());
    });
    try {
      await body(page);
    } finally {
      await context.close();
      assert.deepEqual(errors, []);
    }
  });
}

export const waitForText = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();
export const getButton = (scope, name) => scope.getByRole("button", { name, exact: true });
export const getLink = (scope, name) => scope.getByRole("link", { name, exact: true });
export const getRow = (page, name) => page.getByRole("row").filter({ has: getLink(page, name) });
export const getRows = (page, title) => page.getByRole("table", { name: title, exact: true }).locator("tbody tr");
export const waitForNotice = (page, text) => waitForText(page.locator("#notices"), text);
export const waitForRowCount = (page, title, count) => waitUntil(async () => (await getRows(page, title).count()) === count);

/** Returns once the page has rendered a response that was requested after this call. */
export async function waitForUpdate(page, url) {
  for (let count = 0; count < 2; count++) await page.waitForRequest(url);
}

/** Returns an array that receives the path and query of each change that the page sends. */
export function recordChanges(page) {
  const changes = [];
  page.on("request", (request) => {
    const [, target] = request.url().split("/api/");
    if (request.method() === "POST" && !target.includes("/preview")) changes.push(target);
  });
  return changes;
}

/** Holds the requests that match `url` until the returned function is called. */
export async function holdRequests(page, url) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route(url, (route) => released.then(() => route.continue()).catch(() => {}));
  return release;
}

export async function assertNoOverflow(page) {
  for (const width of [340, 390, 700, 1040, 1900, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `overflow at ${width}px`);
  }
}

export async function assertNoInjectedMarkup(page) {
  assert.equal(await page.locator("img").count(), 1, "expected only the logo");
}

export async function signIn(page, path = "/", token = fixture.token) {
  await page.goto(fixture.address + path);
  await page.getByLabel("Admin token").fill(token);
  await page.keyboard.press("Enter");
  await page.locator(".result:not([inert])").waitFor();
}
