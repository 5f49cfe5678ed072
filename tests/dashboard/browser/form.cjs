// The form that enqueues a job.

const assert = require("node:assert/strict");
const { readFile } = require("node:fs/promises");
const { answer, elsewhere, press, row, see, test } = require("./support.cjs");

test("bad input gets a message beside its field, and what was typed is kept", async (page) => {
  await page.goto("/");
  await press("Enqueue");
  await page.fill("#queue", "audit");
  await page.fill("#payload", '{"gift": true}');
  await page.fill("#delay", "soon");
  await press("Enqueue", page.getByRole("dialog"));
  await see("Give a time such as", ".field:has(#delay)");
  assert.equal(await page.evaluate(() => document.activeElement.id), "delay");
  await press("Close");
  await press("Enqueue");
  assert.equal(await page.inputValue("#payload"), '{"gift": true}');

  await page.fill("#delay", "");
  await press("Enqueue", page.getByRole("dialog"));
  await page.getByRole("link", { name: "See it" }).click();
  await see(/Next in line|ahead of it/);
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Download" }).click();
  assert.equal(await readFile(await (await download).path(), "utf8"), '{"gift": true}');
});

test("a job can be enqueued and found by keyboard alone", async (page) => {
  await page.goto("/queue?name=audit");
  await page.keyboard.press("n");
  await page.keyboard.type('"needle"');
  await page.keyboard.press("Control+Enter");
  await see("Enqueued a job on audit.");
  await page.keyboard.press("/");
  await page.keyboard.type("NEEDLE\n");
  await row("needle").waitFor();
});

test("it asks before it makes a queue, and keeps the form if told not to", async (page) => {
  await page.goto("/");
  await press("Enqueue");
  await page.fill("#queue", " ordres ");
  await page.fill("#payload", "{}");
  await page.keyboard.press("Control+Enter");
  await see("Make the queue “ordres”?");
  await answer("Cancel");
  await see("There is no queue “ordres”.", ".field:has(#queue)");
  assert.match(await elsewhere.read("/queue?name=ordres"), /There is no such queue/);

  await press("Enqueue", page.getByRole("dialog"));
  await answer("Make it and enqueue");
  await see("Enqueued a job on ordres.");
});

test("half a megabyte of JSON is accepted, and the limit is said beside the field", async (page) => {
  await page.goto("/queue?name=audit");
  await press("Enqueue");
  const paste = (text) => page.locator("#payload").evaluate((field, text) => (field.value = text), text);
  await paste(`"${"é".repeat(512 * 1024)}"`);
  await page.keyboard.press("Control+Enter");
  await see("over the limit of 1 MiB", ".field:has(#payload)");

  await paste(JSON.stringify(Array(40_000).fill({ "": [{}, ""] })));
  await page.keyboard.press("Control+Enter");
  await see("Enqueued a job on audit.");
});

test("every bad field is marked, and no mark is left when the form is opened again", async (page) => {
  await page.goto("/queue?name=audit");
  await press("Enqueue");
  const marked = () => page.locator("[aria-invalid=true]").evaluateAll((fields) => fields.map(({ id }) => id));
  await page.fill("#delay", "soon");
  for (const [payload, error] of [["{", "This is not JSON"], ["1".repeat(1024 * 1024 + 1), "over the limit"]]) {
    await page.locator("#payload").evaluate((field, text) => (field.value = text), payload);
    await page.keyboard.press("Control+Enter");
    await see(error, ".field:has(#payload)");
    assert.deepEqual(await marked(), ["payload", "delay"]);
  }

  await press("Close");
  await press("Enqueue");
  assert.deepEqual(await marked(), []);
  assert.equal(await page.locator(".error:not(:empty)").count(), 0);
});

test("400 kB of spaced hex is accepted", async (page) => {
  await page.goto("/queue?name=audit");
  await press("Enqueue");
  await page.getByLabel("Hex").check();
  const hex = `${"0f ".repeat(15)}0f\n`.repeat(25_000);
  await page.locator("#payload").evaluate((field, text) => (field.value = text), hex);
  await page.keyboard.press("Control+Enter");
  await page.getByRole("link", { name: "See it" }).click();
  await see("Binary, 390.6 KiB");
});
