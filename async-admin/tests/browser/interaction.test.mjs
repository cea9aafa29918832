// Double clicks, moving rows, slow responses, Back, and outages.

import assert from "node:assert/strict";
import {
  countCalls, createItems, fixture, getButton, getJob, getJson, getLink, getRow, getRows, holdRequests, killFixture, postJson,
  recordChanges, signIn, startFixture, testPage, waitForNotice, waitForRowCount, waitForText, waitForUpdate, waitUntil,
} from "./harness.mjs";

const listKeys = (page, title) => getRows(page, title).evaluateAll((rows) => rows.map((row) => row.dataset.key));

/** The second click comes after `waitBetween`, by when a fast server has responded to the first. */
async function doubleClickSlowly(page, control, waitBetween) {
  await control.hover();
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    if (clickCount === 1) await waitBetween();
  }
}

testPage("requeues one call on a double click", async (page) => {
  await createItems("dead", "double", 3);
  await signIn(page, "/#/calls?state=dead&key=double");
  const [changes, ids] = [recordChanges(page), await listKeys(page, "Stored calls")];
  await doubleClickSlowly(page, getButton(page, `Requeue: deliver ${ids[0]}`), () => waitForUpdate(page, /cluster\/calls/));
  await waitForNotice(page, `Requeued deliver ${ids[0]}`);
  await waitForUpdate(page, /cluster\/calls/);
  assert.deepEqual(changes, [`cluster/requeue?id=${ids[0]}`]);
  assert.deepEqual(await listKeys(page, "Stored calls"), ids);
  assert.ok(await getButton(page, `Requeue: deliver ${ids[0]}`).isDisabled());

  await page.mouse.move(0, 0);
  await waitForRowCount(page, "Stored calls", 2);
});

testPage("resumes one job on a double click under a filter", async (page) => {
  for (const name of ["billing", "digest"]) await postJson("job/pause", { name });
  await signIn(page, "/#/?show=paused");
  const changes = recordChanges(page);
  await doubleClickSlowly(page, getButton(page, "Resume: billing"), () => waitForUpdate(page, /api\/jobs/));
  await waitForUpdate(page, /api\/jobs/);
  assert.deepEqual(changes, ["job/resume?name=billing"]);
  assert.equal((await getJob("digest")).status, "paused");
});

testPage("runs a job once on a double click, and is busy until the response", async (page) => {
  await signIn(page);
  const [changes, release] = [recordChanges(page), await holdRequests(page, /job\/run/)];
  const button = getButton(page, "Run now: payroll");
  await button.dblclick();
  await waitForUpdate(page, /api\/jobs/);
  assert.equal(await button.getAttribute("aria-busy"), "true");
  await page.keyboard.press("Enter");
  release();
  await waitForNotice(page, "Requested a run of payroll");
  await page.locator("[aria-busy]").waitFor({ state: "detached" });
  assert.deepEqual(changes, ["job/run?name=payroll"]);
});

testPage("saves once on a double click, and sends only the changed field", async (page) => {
  await signIn(page);
  await getButton(page, "Resize: mail").click();
  await postJson("executor/resize", { name: "mail" }, { max_size: 9 });
  const [changes, dialog] = [recordChanges(page), page.getByRole("dialog")];
  await dialog.getByLabel("Queue capacity").fill("77");
  await waitForText(dialog, "9 calls will run at once");
  await doubleClickSlowly(page, getButton(dialog, "Resize"), () => dialog.waitFor({ state: "detached" }));
  await waitForUpdate(page, /api\/jobs/);
  assert.deepEqual([changes, await dialog.count()], [["executor/resize?name=mail"], 0]);
  const { limits } = (await getJson("overview")).executors.find(({ name }) => name === "mail");
  assert.deepEqual([limits.max_size, limits.queue_capacity], [9, 77]);
});

for (const method of ["hover", "focus"]) {
  testPage(`keeps rows still under ${method} while a row arrives`, async (page) => {
    await createItems("dead", method, 2);
    await signIn(page, `/#/calls?state=dead&key=${method}`);
    const button = getButton(page, `Requeue: deliver ${(await listKeys(page, "Stored calls"))[0]}`);
    await button[method]();
    const box = await button.boundingBox();
    await createItems("dead", method, 1);
    await waitForText(page, "The order is frozen");
    assert.deepEqual(await button.boundingBox(), box);

    await page.getByLabel("Call id").click();
    await waitForRowCount(page, "Stored calls", 3);
  });
}

testPage("ignores a click on a row that has just moved", async (page) => {
  await createItems("dead", "moved", 1);
  await signIn(page, "/#/calls?state=dead&key=moved");
  const changes = recordChanges(page);
  await page.evaluate(() => {
    const list = document.querySelector("tbody");
    const clickFirstRow = () => list.querySelector("button").dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 }));
    new MutationObserver(clickFirstRow).observe(list, { childList: true });
  });
  await createItems("dead", "moved", 1);
  await waitForNotice(page, "The list moved just before that click");
  assert.deepEqual([changes, await countCalls({ key: "moved", state: "dead" })], [[], 2]);
});

testPage("matches a late response to its own dialog", async (page) => {
  await signIn(page);
  const [release, dialog] = [await holdRequests(page, /executor\/resize/), page.getByRole("dialog")];
  for (const [name, size] of [["mail", "5"], ["default", "0"]]) {
    await getButton(page, `Resize: ${name}`).click();
    await dialog.getByLabel("Max size").fill(size);
    await getButton(dialog, "Resize").click();
    await getButton(dialog, "Close").click();
  }
  await getButton(page, "Resize: storage").click();
  release();
  await waitForNotice(page, "Resized mail");
  await waitForNotice(page, /^Resize: default: .*Nothing was changed/);
  await waitForUpdate(page, /api\/jobs/);
  assert.equal(await dialog.getByRole("heading").textContent(), "Resize storage");
  assert.equal(await dialog.getByRole("alert").textContent(), "");
});

testPage("keeps a filter and its table in agreement after Back and a reload", async (page) => {
  await signIn(page);
  await page.getByRole("radio", { name: "Problems" }).check();
  await page.getByLabel("Find a job").fill("img");
  const leaveAndReturn = [
    () => page.goto(fixture.otherSite).then(() => page.goBack()),
    () => getLink(page, "Functions").click().then(() => page.goBack()),
    () => page.reload(),
  ];
  for (const navigate of leaveAndReturn) {
    await navigate();
    await getRow(page, fixture.markup).waitFor();
    assert.deepEqual(await listKeys(page, "Jobs"), [fixture.markup]);
    assert.ok(await page.getByRole("radio", { name: "Problems" }).isChecked());
    assert.equal(await page.getByLabel("Find a job").inputValue(), "img");
  }
  await page.goBack();
  await waitForRowCount(page, "Jobs", 25);
  assert.ok(await page.getByRole("radio", { name: "All" }).isChecked());
  assert.equal(await page.getByLabel("Find a job").inputValue(), "");
});

testPage("is stale within 3 s of a hang, and says that a change may have been made", async (page) => {
  await page.clock.install();
  await signIn(page);
  await waitForText(page, /^Live$/);
  fixture.process.kill("SIGSTOP");
  try {
    // Responses that were already on their way arrive before this request is sent.
    await page.waitForRequest(/api\/overview/);
    await page.clock.pauseAt(await page.evaluate(() => Date.now() + 2000));
    assert.match(await page.locator("#connection").textContent(), /^No update since/);
    await page.clock.resume();
    await getButton(page, "Pause: payroll").click();
    await waitForNotice(page, "Pause: payroll: the server did not respond. The change may have been made");
  } finally {
    fixture.process.kill("SIGCONT");
  }
  await waitForText(page, /^Live$/);
});

testPage("shows an unknown status during a restart, and a gap after it", async (page) => {
  const listSegments = async () => (await page.locator(".chart .series").first().getAttribute("d")).split("M").slice(1);
  await signIn(page);
  await page.evaluate(() => scrollTo(0, 1000));
  await killFixture();
  await waitForText(page, "Status unknown");
  const connection = page.getByText(/^No update since \d\d:\d\d:\d\d$/);
  assert.ok((await connection.boundingBox()).y >= 0 && (await page.evaluate(() => scrollY)) > 0);
  const segmentCount = (await listSegments()).length;

  await startFixture();
  await waitForText(page, /^Live$/);
  await waitUntil(async () => (await listSegments()).length > segmentCount);
  assert.equal(await page.getByText("Status unknown").count(), 0);
  assert.doesNotMatch(await page.locator(".executors").textContent(), /-\d|NaN/);
});
