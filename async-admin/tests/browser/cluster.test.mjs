// The views of stored calls, schedules and batches. They run on SQLite and on PostgreSQL.

import assert from "node:assert/strict";
import {
  assertNoInjectedMarkup, assertNoOverflow, countCalls, createItems, fixture, getButton, getJob, getJson, getLink, getRow, getRows,
  postJson, signIn, testPage, waitForNotice, waitForRowCount, waitForText, waitUntil,
} from "./harness.mjs";

const { markup } = fixture;
const getRegion = (page, name) => page.getByRole("region", { name, exact: true });
const listCallIds = async (filter) => (await getJson("cluster/calls", filter)).items.map(({ id }) => id);

async function confirmDialog(page, title, action) {
  const dialog = page.getByRole("dialog", { name: title, exact: true });
  await getButton(dialog, action).click();
  await dialog.waitFor({ state: "detached" });
}

testPage("shows replicas and leases, and reschedules a cluster job", async (page) => {
  await signIn(page);
  await waitForText(getRegion(page, "Replicas"), "this replica");
  await waitForText(getRegion(page, "Leases"), "reconcile");
  await getLink(getRegion(page, "Jobs"), "reconcile").click();
  await getButton(page, "Reschedule: reconcile").click();
  await page.getByLabel("From one start").fill("2h");
  await confirmDialog(page, "Reschedule reconcile", "Reschedule");
  await waitForText(getRegion(page, "Details"), "Every 2h");
  await getButton(page, "Reset schedule: reconcile").click();
  await waitForText(getRegion(page, "Details"), "Every 1h");
  await waitUntil(async () => !(await getJob("reconcile")).is_rescheduled);
});

testPage("shows a call's arguments and whole errors as text, and requeues it", async (page) => {
  await createItems("dead", markup, 1);
  const [id] = await listCallIds({ key: markup });
  await signIn(page, "/#/calls");
  await page.getByLabel("Exact key").fill(markup);
  await waitForText(getRows(page, "Stored calls"), `key ${markup}`);
  await assertNoInjectedMarkup(page);
  await page.getByLabel("Call id").fill("no such id");
  await waitForText(page, "No call matches");
  await page.getByLabel("Call id").fill(id);
  await getLink(page, "deliver").click();
  await page.reload();

  const text = await getRegion(page, "Arguments").locator("pre").textContent();
  assert.deepEqual(JSON.parse(text), { tenant: markup, password: "[redacted]" });
  const errors = await getRegion(page, "Failed attempts").locator("pre").allTextContents();
  assert.deepEqual(errors, [2, 1].map((number) => `${markup}\n${"frame ".repeat(400)}\nend of error ${number}`));
  await assertNoInjectedMarkup(page);
  await assertNoOverflow(page);

  await getButton(page, `Requeue: deliver ${id}`).click();
  await waitForText(page.getByRole("heading", { level: 2 }), "succeeded");
});

testPage("pages through calls, and restores a page on Back", async (page) => {
  await createItems("delayed", "paged", 30);
  const ids = await listCallIds({ key: "paged", limit: 30 });
  await signIn(page, "/#/calls?key=paged");
  await page.getByRole("combobox", { name: "State" }).selectOption("delayed");
  await page.getByRole("combobox", { name: "Function" }).selectOption("deliver");
  await assertNoOverflow(page);
  await getLink(page, "Next").click();
  await waitForRowCount(page, "Stored calls", 5);
  await getLink(getRows(page, "Stored calls").first(), "deliver").click();
  await waitForText(getRegion(page, "Details"), ids[25]);
  await page.goBack();
  await waitForRowCount(page, "Stored calls", 5);
  assert.equal(await page.getByRole("combobox", { name: "State" }).inputValue(), "delayed");

  await getButton(page, `Cancel: deliver ${ids[29]}`).click();
  await waitForNotice(page, `Cancelled deliver ${ids[29]}`);
  await getButton(page, "Cancel all: matching unfinished calls").click();
  await confirmDialog(page, "Cancel 29 unfinished calls", "Cancel");
  assert.equal(await countCalls({ key: "paged", state: "cancelled" }), 30);
});

testPage("discards and requeues only the calls that were counted", async (page) => {
  await createItems("dead", "other", 1);
  await createItems("dead", "bulk", 12);
  await signIn(page);
  await getLink(getRegion(page, "Health"), "stored calls").click();
  await page.getByLabel("Exact key").fill("bulk");
  await waitForRowCount(page, "Stored calls", 12);
  const [id] = await listCallIds({ key: "bulk" });
  await getButton(page, `Discard: deliver ${id}`).click();
  await confirmDialog(page, `Discard deliver ${id}`, "Discard");

  await getButton(page, "Discard all: matching dead calls").dblclick();
  await page.getByRole("dialog").waitFor();
  await createItems("dead", "bulk", 2);
  await confirmDialog(page, "Discard 11 dead calls", "Discard");
  await waitForNotice(page, "Discarded 11 dead calls");

  await getButton(page, "Requeue all: matching dead calls").click();
  await confirmDialog(page, "Requeue 2 dead calls", "Requeue");
  await waitUntil(async () => (await countCalls({ key: "bulk", state: "succeeded" })) === 2);
  assert.equal(await countCalls({ key: "other", state: "dead" }), 1);
});

testPage("pauses and resumes a durable function", async (page) => {
  await signIn(page, "/#/functions?search=summarize");
  const isPaused = async () => (await getJson("functions")).functions.find(({ name }) => name === "summarize").stored.is_paused;
  await getButton(page, "Pause: summarize").click();
  await waitForText(getRow(page, "summarize"), "paused");
  assert.ok(await isPaused());
  await getButton(page, "Resume: summarize").click();
  await getButton(page, "Pause: summarize").waitFor();
  assert.ok(!(await isPaused()));
});

testPage("lists and controls stored schedules", async (page) => {
  await createItems("schedule", "report", 27);
  await createItems("schedule", markup, 1);
  const id = `${markup}/00`;
  await signIn(page, "/#/schedules?prefix=report");
  await getLink(page, "Next").click();
  await waitForRowCount(page, "Stored schedules", 2);
  await page.getByLabel("Start of an id").fill("<img");
  await getButton(page, `Pause: ${id}`).click();
  await waitForText(getRow(page, id), "paused");
  await assertNoInjectedMarkup(page);
  await assertNoOverflow(page);

  await getLink(page, id).click();
  await waitForText(getRegion(page, "Arguments"), "[redacted]");
  await getButton(page, `Run now: ${id}`).dblclick();
  await waitForText(getRegion(page, "Details"), /^1 stored$/);
  await getButton(page, `Resume: ${id}`).click();
  await getButton(page, `Pause: ${id}`).waitFor();
  await assertNoInjectedMarkup(page);
  await assertNoOverflow(page);
  await getButton(page, `Delete: ${id}`).click();
  await confirmDialog(page, `Delete ${id}`, "Delete");
  await waitForText(page.getByRole("alert"), "There is no schedule");
  await assertNoInjectedMarkup(page);
});

testPage("shows a backlog and its batch, and cancels the batch", async (page) => {
  const id = await createItems("batch", "-", 3000);
  await signIn(page);
  await waitForText(getRegion(page, "Health"), /^has 2\d\d\d stored calls that are due/);
  await waitForText(page.getByRole("article", { name: "storage" }), /^2,9\d\d waiting/);

  await page.goto(`${fixture.address}/#/functions?executor=storage`);
  await getLink(getRows(page, "Running calls").first(), "archive").click();
  await waitForText(getRegion(page, "Details"), `3 of 10 · ${markup}`);
  await assertNoInjectedMarkup(page);
  await getLink(page, id).click();
  await getLink(getRegion(page, "Members"), "3,000").first().click();
  await waitForRowCount(page, "Stored calls", 25);
  await assertNoOverflow(page);

  await getLink(page.getByRole("navigation"), "Batches").click();
  await waitForText(getRow(page, id), "0 of 3,000");
  await assertNoOverflow(page);
  await getButton(page, `Cancel: batch ${id}`).click();
  await confirmDialog(page, `Cancel batch ${id}`, "Cancel");
  await waitForText(getRow(page, id), "3,000 of 3,000 · 3,000 cancelled");
});

testPage("shows no control and no argument to a read-only operator", async (page) => {
  await createItems("dead", "private", 1);
  await createItems("schedule", "viewed", 1);
  const [[id], batchId] = [await listCallIds({ key: "private" }), await createItems("batch", "-", 1)];
  await signIn(page, "/", fixture.readOnlyToken);
  await waitForText(page, "read-only");
  const paths = [
    "", "job?name=billing", "functions", "function?name=deliver", "calls", `call?id=${id}`,
    "schedules", "schedule?id=viewed/00", "batches", `batch?id=${batchId}`,
  ];
  for (const path of paths) {
    await page.goto(`${fixture.address}/#/${path}`);
    await page.reload();
    await page.locator(".result:not([inert])").waitFor();
    assert.equal(await page.locator("#view button").count(), 0, path);
    assert.doesNotMatch(await page.locator("#view").textContent(), /private|redacted|hunter2/, path);
  }
  await postJson("cluster/batch/cancel", { id: batchId });
});
