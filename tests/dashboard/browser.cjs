// Uses the dashboard of the shop example as a person would. `.ci/dashboard` runs this.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { readFile } = require("node:fs/promises");
const { createServer } = require("node:http");
const { after, afterEach, before, test } = require("node:test");
const { chromium } = require("playwright-core");

let shop, url, browser, page;
const scriptErrors = [];

async function openShop(port) {
  shop = spawn(process.env.SHOP, [port], { stdio: ["ignore", "pipe", "ignore"] });
  const [line] = await once(shop.stdout, "data");
  [url] = line.toString().match(/http:\S+/);
}

before(async () => {
  await openShop(0);
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  page = await browser.newPage({ baseURL: url, viewport: { width: 1200, height: 500 } });
  page.on("pageerror", (error) => scriptErrors.push(error));
});
afterEach(() => assert.deepEqual(scriptErrors, []));
after(async () => {
  shop.kill();
  await browser?.close();
});

const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const see = (text, where = "body") => page.locator(where).getByText(text).first().waitFor();
const row = (text) => page.locator("#jobs tbody tr", { hasText: text });
const answer = (choice) => press(choice, page.getByRole("alertdialog"));

async function enqueue(queue, payload, more = {}) {
  const form = { queue, payload, ...more };
  const response = await page.request.post("/enqueue", { form, headers: { origin: url.slice(0, -1) } });
  assert.equal(response.status(), 200);
  return (await response.json()).link;
}

async function nextRefresh() {
  const before = await page.textContent(".clock");
  await page.locator(".clock").filter({ hasNotText: before }).waitFor();
  assert.match(await page.textContent(".clock"), /^\d+:\d\d:\d\d$/);
}

test("bad input gets a message beside its field, and what was typed is kept", async () => {
  await page.goto("/");
  await press("Enqueue");
  await page.fill("#queue", "typed");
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
  await see("Next in line");
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Download" }).click();
  assert.equal(await readFile(await (await download).path(), "utf8"), '{"gift": true}');
});

test("a job can be enqueued and found by keyboard alone", async () => {
  await page.goto("/queue?name=audit");
  await page.keyboard.press("n");
  await page.keyboard.type('"needle"');
  await page.keyboard.press("Control+Enter");
  await see("Enqueued a job on audit.");
  await page.keyboard.press("/");
  await page.keyboard.type("NEEDLE\n");
  await row("needle").waitFor();
});

test("a purge asks first, and names of HTML stay text", async () => {
  const name = "<b>&amp;</b>";
  await enqueue(name, "<b>payload</b>");
  await page.goto(`/queue?${new URLSearchParams({ name })}`);
  await press("Purge");
  await see(`Purge 1 pending job from ${name}?`);
  await answer("Cancel");
  await press("Purge");
  await page.keyboard.press("Escape");
  await nextRefresh();
  await row("<b>payload</b>").waitFor();
  await press("Purge");
  await answer("Purge");
  await see("Purged 1 pending job.");
  await see("No job is waiting");
  assert.equal(await page.locator("b").count(), 0);
});

test("dead letters are redriven and discarded, singly and all at once", async () => {
  // These do not decode, so they die at once, and again after each redrive.
  const first = await enqueue("emails", "first");
  for (const payload of ["second", "third"]) await enqueue("emails", payload);
  await page.goto("/queue?name=emails&show=dead");
  await row("third").waitFor();
  await press("Redrive all");
  await see("Redrove 3 dead letters.");
  await page.goto(first);
  await press("Redrive");
  await page.getByText("Attempt 1 ended as a dead letter").nth(2).waitFor();

  await page.goto("/queue?name=emails&show=dead");
  await press("Discard", row("second"));
  await answer("Discard");
  await row("second").waitFor({ state: "detached" });
  await press("Discard all");
  await answer("Discard all");
  await see("Discarded 2 dead letters.");
  await see("There are no dead letters.");
});

test("the clock skips to the next delay, or to a chosen job", async () => {
  await enqueue("later", "reminder", { delay: "3d" });
  await page.goto("/queue?name=later&show=scheduled");
  await page.getByRole("button", { name: "Skip ahead" }).click();
  await see("Skipped ahead by");
  await press("Skip to it");
  await see(/^72:/, "#controls");
  await see("No job is delayed");
});

test("a refresh keeps the scroll position, the focus, a selection and a form", async () => {
  for (let number = 0; number < 30; number++) await enqueue("long", `job-${number};`);
  await page.goto("/queue?name=long");
  const link = row("job-20;").getByRole("link");
  await link.focus();
  const top = (await link.boundingBox()).y;
  assert.ok(await page.evaluate(() => scrollY > 0));
  await enqueue("long", "last");
  await row("last").waitFor();
  assert.equal((await link.boundingBox()).y, top);
  assert.ok(await link.evaluate((link) => link === document.activeElement));

  await row("job-20;").getByText("20 ahead of it").selectText();
  await enqueue("long", "urgent", { priority: "9" });
  await nextRefresh();
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), "20 ahead of it");
  await page.evaluate(() => getSelection().removeAllRanges());

  await page.keyboard.press("n");
  await page.keyboard.type("half");
  await row("urgent").waitFor();
  await nextRefresh();
  await page.keyboard.type("-filled");
  assert.equal(await page.inputValue("#payload"), "half-filled");
});

test("the updates can be paused", async () => {
  const still = await browser.newPage();
  await still.clock.install();
  await still.goto(url);
  const fetchesInFiveSeconds = async () => {
    await still.evaluate(() => {
      window.fetches = 0;
      window.fetch = () => new Promise(() => window.fetches++);
    });
    await still.clock.runFor(5000);
    return still.evaluate(() => window.fetches);
  };
  await press("Live", still);
  assert.equal(await fetchesInFiveSeconds(), 0);
  await press("Paused", still);
  assert.equal(await fetchesInFiveSeconds(), 1);
  await still.close();
});

test("a long list is paged", async () => {
  for (let number = 0; number < 51; number++) await enqueue("paged", `job-${number};`);
  await page.goto("/queue?name=paged");
  await page.getByRole("link", { name: "Next" }).click();
  await see("51 to 51 of 51");
});

test("a form on another site changes nothing", async (context) => {
  await enqueue("guarded", "kept");
  const form = `<form method="post" action="${url}purge?queue=guarded"><button>Go</button></form>`;
  const other = createServer((_, response) => response.setHeader("content-type", "text/html").end(form));
  await once(other.listen(0, "127.0.0.1"), "listening");
  context.after(() => other.close().closeAllConnections());
  await page.goto(`http://127.0.0.1:${other.address().port}/`);
  const refusal = page.waitForResponse(/purge/);
  await press("Go");
  assert.equal((await refusal).status(), 403);
  await page.waitForURL(/purge/);
  await page.goto("/queue?name=guarded");
  await row("kept").waitFor();
});

test("an outage starts and ends", async () => {
  await page.goto("/");
  await press("Start outage");
  await see("The broker is in an outage.");
  await press("End outage");
  await page.getByText("The broker is in an outage.").waitFor({ state: "detached" });
});

test("the page says when the program has gone, and goes on when it is back", async () => {
  await page.goto("/");
  shop.kill();
  await see("The program has gone.");
  await openShop(new URL(url).port);
  await page.getByText("The program has gone.").waitFor({ state: "hidden" });
  await see(/^00:/, "#controls");
});
