// The page keeps up to date without getting in the way.

const assert = require("node:assert/strict");
const { button, pause, press, refresh, row, see, test } = require("./support.cjs");
const { deadLetter, elsewhere, enqueue, shop } = require("./support.cjs");

const payloads = (page) => page.locator("#jobs tbody code").allTextContents();
const hasFocus = (locator) => locator.evaluate((node) => node === document.activeElement);

// The page's timers then run only when the test lets them, however slow the machine is.
async function openWithTimeStopped(page, path) {
  await page.clock.install();
  await page.goto(path);
  await page.clock.pauseAt(Date.now() + 60_000);
  await refresh();
  await page.clock.runFor(600);
}

test("the page refreshes by itself", async (page) => {
  await enqueue("growing by itself", "first");
  await page.goto("/queue?name=growing by itself");
  await enqueue("growing by itself", "second");
  await row("second").waitFor();
});

test("a refresh keeps the scroll position, the focus, a selection and a form", async (page) => {
  for (let number = 0; number < 30; number++) await enqueue("long", `job-${number};`);
  await page.goto("/queue?name=long");
  const link = row("job-20;").getByRole("link");
  await link.focus();
  const top = (await link.boundingBox()).y;
  assert.ok(await page.evaluate(() => scrollY > 0));
  await enqueue("long", "last");
  await refresh();
  await see("31", "#lists");
  assert.equal((await link.boundingBox()).y, top);
  assert.ok(await link.evaluate((link) => link === document.activeElement));

  await link.blur();
  await row("job-20;").getByText("20 ahead of it").selectText();
  await enqueue("long", "urgent", { priority: "9" });
  await refresh();
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), "20 ahead of it");
  await page.evaluate(() => getSelection().removeAllRanges());

  await page.keyboard.press("n");
  await page.keyboard.type("half");
  await refresh();
  await row("urgent").waitFor();
  await page.keyboard.type("-filled");
  assert.equal(await page.inputValue("#payload"), "half-filled");
});

test("rows keep still under the pointer, and move on once it has left", async (page) => {
  await enqueue("moving", "aimed at", { delay: "20d" });
  await page.goto("/queue?name=moving&show=scheduled");
  await button("Skip to it").hover();
  await enqueue("moving", "pushed in", { delay: "10d" });
  await refresh();
  assert.deepEqual(await payloads(page), ["aimed at"]);
  await button("Held").waitFor();

  await page.mouse.move(0, 0);
  await refresh();
  assert.deepEqual(await payloads(page), ["pushed in", "aimed at"]);
});

test("a row that has gone stays under the pointer, and its button hits no other job", async (page) => {
  await deadLetter("shipments", "gone");
  const innocent = await deadLetter("shipments", "innocent");
  await page.goto("/queue?name=shipments&show=dead");
  await pause();
  const [redrive, discard] = ["Redrive", "Discard"].map((name) => button(name, row("gone")));
  await redrive.click({ trial: true });
  await redrive.hover();
  await elsewhere.post(await discard.getAttribute("data-post"));
  await refresh();
  await page.mouse.down();
  await page.mouse.up();
  await see(/has already gone|changed just as you clicked/);
  assert.doesNotMatch(await elsewhere.read(innocent), /Redriven/);
});

test("a tap on a button that has only just taken another's place does nothing", async (page) => {
  await enqueue("tapped", "aimed at", { delay: "40d" });
  await openWithTimeStopped(page, "/queue?name=tapped&show=scheduled");
  const { x, y } = await button("Skip to it").boundingBox();
  await enqueue("tapped", "pushed in", { delay: "30d" });
  await refresh();
  // A finger is not over the list until it taps.
  await page.mouse.click(x + 9, y + 9);
  await see("changed just as you clicked");
  assert.deepEqual(page.posts, []);
});

test("a click on Skip ahead just after it has got a new goal is for the old one, and is no error", async (page) => {
  await enqueue("goal", "soon", { delay: "1m" });
  await enqueue("goal", "late", { delay: "2d" });
  await openWithTimeStopped(page, "/queue?name=goal&show=scheduled");
  await elsewhere.post(await button("Skip to it", row("soon")).getAttribute("data-post"));
  await refresh();
  await page.locator("#skip").click({ force: true });
  await see(/Skipped ahead by|has already ended|changed just as/, "#toast");
  assert.equal(await page.locator("#toast .failed").count(), 0);
  assert.deepEqual(page.posts, ["/skip"]);
  assert.match(await elsewhere.read("/queue?name=goal&show=scheduled"), /<code>late/);
});

test("a row keeps the focus when a refresh moves it to the top", async (page) => {
  await enqueue("focus", "mover: a", { delay: "5m" });
  await enqueue("focus", "mover: b");
  await page.goto("/queue?name=focus&show=scheduled");
  const skip = await button("Skip to it").getAttribute("data-post");
  await page.goto("/search?q=mover");
  const link = row("mover: a").getByRole("link");
  // The keyboard's focus would hold the list still.
  await link.evaluate((link) => link.focus({ focusVisible: false }));
  await elsewhere.post(skip);
  await refresh();
  assert.deepEqual(await payloads(page), ["mover: a", "mover: b"]);
  assert.ok(await hasFocus(link));
});

test("a row that leaves its list stays for as long as it has the focus", async (page) => {
  await enqueue("busy", "");
  await page.goto("/");
  const link = await page.locator("#events tbody a").first().elementHandle();
  await link.focus();
  for (let count = 0; count < 12; count++) await enqueue("busy", "");
  await refresh();
  assert.ok(await hasFocus(link));

  await page.focus("#search");
  await refresh();
  assert.equal(await link.evaluate((link) => link.isConnected), false);
});

test("after its button has removed a row, the next row has the focus", async (page) => {
  for (const delay of ["2m", "50d"]) await enqueue("heirs", `wait ${delay}`, { delay });
  await page.goto("/queue?name=heirs&show=scheduled");
  await press("Skip to it", row("wait 2m"));
  await see("Skipped ahead by");
  assert.ok(await hasFocus(row("wait 50d").getByRole("link")));
});

test("the updates can be paused", async (page) => {
  await openWithTimeStopped(page, "/");
  await page.evaluate(() => {
    window.fetches = 0;
    window.fetch = () => new Promise(() => window.fetches++);
  });
  for (const [label, fetches] of [["Live", 0], ["Paused", 1]]) {
    await press(label);
    await page.clock.runFor(2000);
    assert.equal(await page.evaluate(() => window.fetches), fetches);
  }
});

test("the page says when the program has gone, and goes on when it is back, even after a click", async (page) => {
  await page.goto("/");
  await shop.close();
  await see("The program has gone.");
  await press("Gone");
  await shop.open();
  await page.getByText("The program has gone.").waitFor({ state: "hidden" });
  await button("Live").waitFor();
  await see(/^00:/, "#controls");
});
