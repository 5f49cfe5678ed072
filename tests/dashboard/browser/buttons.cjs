// Each button does what it said, and no more.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { answer, button, pause, press, refresh, row, see, test, until } = require("./support.cjs");
const { deadLetter, elsewhere, enqueue, hoursOnClock, shop } = require("./support.cjs");

test("a purge asks first, and names of HTML stay text", async (page) => {
  const name = "<b>&amp;</b>";
  await enqueue(name, "<b>payload</b>");
  await page.goto(`/queue?${new URLSearchParams({ name })}`);
  await press("Purge");
  await see(`Purge 1 pending job from ${name}?`);
  await answer("Cancel");
  await press("Purge");
  await page.keyboard.press("Escape");
  await refresh();
  await row("<b>payload</b>").waitFor();
  await press("Purge");
  await answer("Purge");
  await see("Purged 1 pending job.");
  await see("No job is waiting");
  assert.equal(await page.locator("b").count(), 0);
});

test("dead letters are redriven and discarded, singly and all at once", async (page) => {
  const first = await deadLetter("emails", "first");
  for (const payload of ["second", "third"]) await deadLetter("emails", payload);
  await page.goto("/queue?name=emails&show=dead");
  await row("third").waitFor();
  await press("Redrive all");
  await see("Redrove 3 dead letters.");
  await until(async () => (await elsewhere.read("/queue?name=emails&show=dead")).includes("third"));
  await page.goto(first);
  await press("Redrive");
  await page.getByText("Attempt 1 ended as a dead letter").nth(2).waitFor();

  await page.goto("/queue?name=emails&show=dead");
  await row("first").waitFor();
  await press("Discard", row("second"));
  await answer("Discard");
  await row("second").waitFor({ state: "detached" });
  await press("Discard all");
  await answer("Discard all");
  await see("Discarded 2 dead letters.");
  await see("There are no dead letters.");
});

test("a purge takes only the jobs that it asked about", async (page) => {
  for (let count = 0; count < 3; count++) await enqueue("growing", "asked about");
  await page.goto("/queue?name=growing");
  await press("Purge");
  for (let count = 0; count < 5; count++) await enqueue("growing", "came later");
  await refresh();
  await see("Purge 3 pending jobs");
  await answer("Purge");
  await see("Purged 3 pending jobs. 5 that came later stayed.");
  assert.equal(await row("came later").count(), 5);
});

test("a discard takes only the dead letters that it asked about", async (page) => {
  await deadLetter("shipments", "asked about");
  await page.goto("/queue?name=shipments&show=dead");
  await press("Discard all");
  await deadLetter("shipments", "came later");
  await refresh();
  await answer("Discard all");
  await see("Discarded 1 dead letter. 1 that came later stayed.");
  await row("came later").waitFor();
});

test("the clock skips to the next delay, or to a chosen job", async (page) => {
  await enqueue("later", "tomorrow", { delay: "1d" });
  await page.goto("/queue?name=later&show=scheduled");
  await press(/^Skip ahead/);
  // The shop's own delays are short, and the next may end by itself first.
  await see(/Skipped ahead by|has already ended/);

  const before = await hoursOnClock();
  await enqueue("later", "reminder", { delay: "3d" });
  await press("Skip to it", row("reminder"));
  await see("No job is delayed");
  assert.ok([72, 73].includes((await hoursOnClock()) - before));
});

test("a skip whose delay has ended meanwhile goes no further", async (page) => {
  await enqueue("overtaken", "soon", { delay: "1m" });
  await enqueue("overtaken", "late", { delay: "2d" });
  await page.goto("/queue?name=overtaken&show=scheduled");
  await pause();
  await elsewhere.post(await button("Skip to it", row("soon")).getAttribute("data-post"));
  await press(/^Skip ahead/);
  await see("That delay has already ended");
  assert.equal(await page.locator("#toast .failed").count(), 0);
  await row("late").waitFor();
});

test("a page from before a restart can do nothing to the new run", async (page) => {
  await enqueue("distant", "old run", { delay: "400d" });
  await page.goto("/queue?name=distant&show=scheduled");
  await pause();
  await shop.close();
  await shop.open();
  await press("Skip to it");
  await see("The program has restarted");
  assert.equal(await hoursOnClock(), 0);

  // It has caught up, and the form with it.
  await press("Enqueue");
  await page.fill("#queue", "emails");
  await page.fill("#payload", "{}");
  await page.keyboard.press("Control+Enter");
  await see("Enqueued a job on emails.");
});

test("an outage starts and ends", async (page) => {
  await page.goto("/");
  await press("Start outage");
  await see("The broker is in an outage.");
  await press("End outage");
  await page.getByText("The broker is in an outage.").waitFor({ state: "detached" });
});

test("a form on another site changes nothing", async (page, context) => {
  await enqueue("guarded", "kept");
  await page.goto("/queue?name=guarded");
  const purge = new URL(await button("Purge").getAttribute("data-post"), shop.url);
  const form = `<form method="post" action="${purge}"><button>Go</button></form>`;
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

test("a long list is paged", async (page) => {
  for (let number = 0; number < 51; number++) await enqueue("paged", `job-${number};`);
  await page.goto("/queue?name=paged");
  await page.getByRole("link", { name: "Next" }).click();
  await see("51 to 51 of 51");
});
