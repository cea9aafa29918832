// Signing in, executors, jobs and functions.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import {
  assertNoInjectedMarkup, assertNoOverflow, createItems, fixture, getButton, getJob, getJson, getLink, getRow, getRows,
  sendRequest, signIn, testPage, waitForNotice, waitForRowCount, waitForText, waitForUpdate, waitUntil,
} from "./harness.mjs";

const getFocusedLabel = (page) => page.evaluate(() => document.activeElement.ariaLabel);

testPage("signs in and out", async (page) => {
  await page.goto(fixture.address);
  await page.getByLabel("Admin token").fill("a guess");
  await getButton(page, "Sign in").click();
  await waitForText(page, "That is not the admin token");
  assert.doesNotMatch(await page.content(), /billing/);

  await signIn(page);
  await page.reload();
  await getRow(page, "billing").waitFor();
  await getButton(page, "Sign out").click();
  await page.getByLabel("Admin token").waitFor();
  assert.doesNotMatch(await page.content(), /billing/);
});

for (const path of ["/nested/deeply", "/ops", "/ops/"]) {
  testPage(`works at ${path}`, async (page) => {
    const paths = [];
    page.on("request", (request) => paths.push(new URL(request.url()).pathname));
    await signIn(page, path);
    await getLink(page, "Functions").click();
    await getRow(page, "transcode").waitFor();
    assert.deepEqual(paths.filter((requested) => !requested.startsWith(path)), []);
  });
}

testPage("pauses, runs and resumes a job", async (page) => {
  await signIn(page);
  const billing = getRow(page, "billing");
  await getButton(page, "Pause: billing").click();
  await waitForText(billing, "paused");
  await billing.getByRole("img", { name: "Not due" }).waitFor();
  assert.equal((await getJob("billing")).status, "paused");

  await getButton(page, "Run now: billing").click();
  await billing.getByRole("img", { name: "1 succeeded" }).waitFor();
  assert.equal((await getJob("billing")).successes, 1);

  await getButton(page, "Resume: billing").click();
  await getButton(page, "Pause: billing").waitFor();
  assert.equal((await getJob("billing")).status, "scheduled");
});

testPage("previews a resize, marks an invalid field, and unsets a limit", async (page) => {
  await signIn(page);
  await getButton(page, "Resize: storage").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Max size").fill("0");
  await getButton(dialog, "Resize").click();
  await waitForText(dialog.getByRole("alert"), /no call could ever run.*Nothing was changed/);
  assert.equal(await dialog.locator("[aria-invalid]").getAttribute("name"), "max_size");

  await dialog.getByLabel("Max size").fill("12");
  await waitForText(dialog, "It grows to 12 only while the queue is full");
  await waitForText(dialog, "1 call will run at once");
  await dialog.getByLabel("Keep-alive").fill("60");
  await waitForText(dialog, "exits after 60ms");
  await dialog.getByLabel("Core size").clear();
  await waitForText(dialog, "12 calls will run at once");
  await getButton(dialog, "Resize").click();
  await waitForText(page.getByRole("article", { name: "storage" }), "of 12");
  const { limits } = (await getJson("overview")).executors.find(({ name }) => name === "storage");
  assert.deepEqual(limits, { core_size: null, max_size: 12, queue_capacity: 50, keep_alive: "60ms" });
});

testPage("previews five runs of a schedule while it is typed", async (page) => {
  await signIn(page);
  await getButton(page, "Reschedule: digest").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Expression").fill("0 77 * * * *");
  await dialog.locator(".preview .error", { hasText: "77" }).waitFor();
  assert.equal(await dialog.locator("[aria-invalid]").getAttribute("name"), "cron");

  await dialog.getByLabel("Zone").fill("Europe/Berlin");
  await dialog.getByLabel("Expression").clear();
  await page.keyboard.type("0 15 10 * * MON");
  await waitForText(dialog, /^At 10:15 on Monday/);
  assert.equal(await dialog.getByRole("listitem").filter({ hasText: /^Mon.*10:15:00/ }).count(), 5);
  assert.equal((await getJob("digest")).triggers[0].cron, "0 0 */6 * * *");

  await dialog.getByLabel("Fixed rate").check();
  await dialog.getByLabel("From one start").fill("90 m");
  await getButton(dialog, "Reschedule").click();
  await waitForText(getRow(page, "digest"), "Every 1h 30m");
  await getRow(page, "digest").getByRole("img", { name: /^Due .* and 1[34] more$/ }).waitFor();
});

testPage("reopens a schedule with its dialect and offset", async (page) => {
  await signIn(page);
  const dialog = page.getByRole("dialog");
  await getButton(page, "Reschedule: payroll").click();
  await dialog.getByLabel("Expression").fill("45 2 1 1 *");
  await getButton(dialog, "Reschedule").click();
  await waitForText(getRow(page, "payroll"), "02:45");
  await dialog.waitFor({ state: "detached" });

  await getButton(page, "Reschedule: payroll").click();
  const values = await Promise.all(["Expression", "Zone", "Dialect"].map((label) => dialog.getByLabel(label).inputValue()));
  assert.deepEqual(values, ["45 2 1 1 *", "+05:30", "unix"]);
  await dialog.getByLabel("Zone").clear();
  await dialog.getByPlaceholder("+05:30").waitFor();
});

testPage("lists a job's history newest first, with the active run", async (page) => {
  await signIn(page);
  await waitUntil(async () => (await getJob("sync_stock")).successes >= 2);
  await page.evaluate(() => scrollTo(0, 300));
  await getLink(page, "sync_stock").last().click();
  await waitForText(getRows(page, "History"), "running");
  assert.equal(await page.evaluate(() => scrollY), 0);
  const rows = await getRows(page, "History").evaluateAll((elements) => elements.map((row) => [row.dataset.key, row.cells[1].textContent]));
  const times = rows.map(([key]) => Date.parse(key.split(" ")[0]));
  assert.deepEqual(times, times.toSorted((first, second) => second - first));
  assert.match(rows.map(([, outcome]) => outcome).join(), /skipped,succeeded,skipped/);
  await assertNoOverflow(page);
});

testPage("shows names and errors of jobs as text", async (page) => {
  await signIn(page);
  const { markup } = fixture;
  await waitForText(page.getByRole("region", { name: "Health" }), markup);
  await waitForText(getRow(page, markup), `</p>${markup}`);
  await assertNoInjectedMarkup(page);
  await getLink(getRow(page, markup), markup).click();
  await page.getByRole("heading", { name: markup }).waitFor();
  assert.equal(await page.locator("pre").textContent(), `</p>${markup}\nline 2`);
  await assertNoInjectedMarkup(page);
  await page.goBack();

  for (const name of [markup, ".."]) {
    await getButton(page, `Pause: ${name}`).click();
    await waitForNotice(page, `Paused ${name}`);
    assert.equal((await getJob(name)).status, "paused");
    await getButton(page, `Resume: ${name}`).click();
    await getButton(page, `Pause: ${name}`).waitFor();
  }
  await assertNoInjectedMarkup(page);
});

testPage("works by keyboard, and keeps the focus through updates", async (page) => {
  await signIn(page);
  await page.keyboard.press("/");
  await page.keyboard.type("tenant-0024");
  await waitForRowCount(page, "Jobs", 1);
  await page.locator(".result:not([inert])").waitFor();
  for (const key of ["Tab", "Tab", "Tab", "Space"]) await page.keyboard.press(key);
  await getButton(page, "Resume: tenant-0024").waitFor();
  await waitForUpdate(page, /api\/jobs/);
  assert.equal(await getFocusedLabel(page), "Resume: tenant-0024");

  for (const key of ["Enter", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("dialog").getByRole("listitem").nth(4).waitFor();
  await page.keyboard.press("Escape");
  assert.equal(await getFocusedLabel(page), "Reschedule: tenant-0024");
});

testPage("shows which function fills an executor", async (page) => {
  await createItems("transcode", "-", 5);
  await signIn(page);
  await page.getByRole("article", { name: "mail" }).getByRole("heading").getByRole("link").click();
  await page.reload();
  const row = getRow(page, "transcode");
  for (const text of ["2 of 4", "3 for max_concurrency", "mail · max_concurrency = 2"]) await waitForText(row, text);
  assert.equal(await getRows(page, "Functions").count(), 2);

  const call = getRows(page, "Running calls").first();
  await waitForText(call, `1 of 4 · ${fixture.markup}`);
  await waitForText(call, /^\d+s$/);
  await assertNoInjectedMarkup(page);
  await assertNoOverflow(page);

  await getLink(row, "transcode").click();
  await waitForText(page.getByRole("region", { name: "Activity" }), "3 for max_concurrency");
  await waitForRowCount(page, "Running calls", 2);
  await assertNoInjectedMarkup(page);
  await assertNoOverflow(page);
  await page.goBack();
  await row.waitFor();
  assert.equal(await page.getByRole("combobox", { name: "Executor" }).inputValue(), "mail");
});

testPage("follows and remembers the theme, and fits any width", async (page) => {
  const getBackground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await signIn(page);
  const light = await getBackground();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await getBackground(), light);
  await getButton(page, "Switch between light and dark").click();
  await page.reload();
  await getRow(page, "billing").waitFor();
  assert.equal(await getBackground(), light);
  await assertNoOverflow(page);
});

testPage("accepts a change with cookies, but not from another site", async (page) => {
  await page.goto(`${fixture.address}/cookie/`);
  await waitForText(page, "Sign in to the application");
  await page.context().addCookies([{ name: "session", value: "operator", url: fixture.address }]);
  await page.reload();
  await getButton(page, "Pause: tenant-0002").click();
  await getButton(page, "Resume: tenant-0002").waitFor();

  await page.goto(fixture.otherSite);
  const url = `${fixture.address}/cookie/api/job/resume?name=tenant-0002`;
  const response = page.waitForResponse(url);
  await page.evaluate((action) => {
    document.body.appendChild(Object.assign(document.createElement("form"), { action, method: "post" })).submit();
  }, url);
  assert.equal((await response).status(), 403, "403 and not 401: the cookie was sent");
  assert.equal((await getJob("tenant-0002")).status, "paused");
});

testPage("has the server page and filter ten thousand jobs", async (page) => {
  await createItems("job", "account", 10_000);
  await signIn(page);
  await waitForText(page, "1–25 of 10,037");
  await getLink(page, "Next").click();
  await waitForText(page, "26–50 of 10,037");
  assert.equal(await getRows(page, "Jobs").count(), 25);
  assert.ok((await (await page.waitForResponse(/api\/jobs/)).body()).length < 30_000);

  await page.getByLabel("Find a job").fill("ACCOUNT-99");
  await waitForText(page, "1–25 of 100");
  await page.getByRole("radio", { name: "Problems" }).check();
  await waitForText(page, "No job matches");
});

test("promtool accepts /metrics", async () => {
  const input = await sendRequest("metrics");
  assert.match(input, /^tasks_scheduled_execution_seconds_count{name="<img/m);
  assert.match(input, /^function_active_tasks{name="transcode"/m);
  assert.match(input, /^cluster_replicas 1$/m);
  const { status, stderr, error } = spawnSync("promtool", ["check", "metrics"], { input, encoding: "utf8" });
  assert.equal(status, 0, error ?? stderr);
});
